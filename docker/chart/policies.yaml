# Written by `python -m tests.deploy.chart_policies`, for templates/admission.yaml.
- apiVersion: ''
  kind: MutatingAdmissionPolicy
  metadata:
    name: fleetkeeper-retain-new-pvs
  spec:
    failurePolicy: Ignore
    matchConstraints:
      matchPolicy: Equivalent
      resourceRules:
      - apiGroups:
        - ''
        apiVersions:
        - v1
        resources:
        - persistentvolumes
        scope: '*'
        operations:
        - CREATE
        - UPDATE
    reinvocationPolicy: Never
    matchConditions:
    - name: gets-a-pvc
      expression: has(object.spec.claimRef) && has(object.spec.claimRef.uid) && !(request.operation ==
        'UPDATE' && has(oldObject.spec.claimRef) && has(oldObject.spec.claimRef.uid) && oldObject.spec.claimRef.uid
        == object.spec.claimRef.uid)
    - name: provisioned
      expression: has(object.metadata.annotations) && 'pv.kubernetes.io/provisioned-by' in object.metadata.annotations
    - name: needs-a-note
      expression: '!(has(object.metadata.annotations) && ''fleetkeeper.io/quarantine'' in object.metadata.annotations)
        && !(request.operation == ''UPDATE'' && has(oldObject.metadata.annotations) && ''fleetkeeper.io/quarantine''
        in oldObject.metadata.annotations) || request.operation == ''UPDATE'' && has(oldObject.spec.claimRef)
        && has(oldObject.spec.claimRef.uid) && has(object.metadata.annotations) && ''fleetkeeper.io/quarantine''
        in object.metadata.annotations && object.metadata.annotations[''fleetkeeper.io/quarantine''].contains(''"retainedAt":"1970-01-01T00:00:00Z"'')'
    - name: in-scope
      expression: 'false'
    mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: '[JSONPatch{op: ''add'', path: ''/metadata/annotations/fleetkeeper.io~1quarantine'',
          value: ''{"version":1,"plan":"protection","provisional":true,"retainedAt":"1970-01-01T00:00:00Z","formerPolicy":"''
          + (has(object.metadata.annotations) && ''fleetkeeper.io/quarantine'' in object.metadata.annotations
          && object.metadata.annotations[''fleetkeeper.io/quarantine''].contains(''"formerPolicy":"Delete"'')
          ? ''Delete'' : object.spec.persistentVolumeReclaimPolicy) + ''","volumeUid":"'' + (request.operation
          == ''CREATE'' ? '''' : object.metadata.uid) + ''","claimUid":"'' + object.spec.claimRef.uid
          + ''","claim":{"apiVersion":"v1","kind":"PersistentVolumeClaim","metadata":{"name":"'' + object.spec.claimRef.name
          + ''","namespace":"'' + object.spec.claimRef.namespace + ''"},"spec":{"accessModes":["'' + object.spec.accessModes.join(''","'')
          + ''"],"volumeMode":"'' + object.spec.volumeMode + ''","storageClassName":"'' + (has(object.spec.storageClassName)
          ? object.spec.storageClassName : '''') + ''","resources":{"requests":{"storage":"'' + object.spec.capacity.storage
          + ''"}}}}}''}, JSONPatch{op: ''add'', path: ''/spec/persistentVolumeReclaimPolicy'', value:
          ''Retain''}]'
- apiVersion: ''
  kind: MutatingAdmissionPolicyBinding
  metadata:
    name: fleetkeeper-retain-new-pvs
  spec:
    policyName: fleetkeeper-retain-new-pvs
- apiVersion: ''
  kind: ValidatingAdmissionPolicy
  metadata:
    name: fleetkeeper-keep-pvs
  spec:
    failurePolicy: Ignore
    matchConstraints:
      matchPolicy: Equivalent
      resourceRules:
      - apiGroups:
        - ''
        apiVersions:
        - v1
        resources:
        - persistentvolumes
        scope: '*'
        operations:
        - UPDATE
        - DELETE
    matchConditions:
    - name: retained
      expression: has(oldObject.metadata.annotations) && 'fleetkeeper.io/quarantine' in oldObject.metadata.annotations
        && oldObject.spec.persistentVolumeReclaimPolicy == 'Retain'
    - name: may-be-refused
      expression: '![''tidb-controller-manager'', ''longhorn-service-account''].exists(account, request.userInfo.username.endsWith(account))'
    validations:
    - expression: request.operation != 'DELETE' || has(request.options.propagationPolicy) && request.options.propagationPolicy
        == 'Orphan'
      messageExpression: '''Fleetkeeper keeps PV '' + oldObject.metadata.name + '' so that its data can
        be restored. To free the disk, purge the PV in Fleetkeeper. To delete the PV on purpose and leave
        its disk behind: kubectl delete pv '' + oldObject.metadata.name + '' --cascade=orphan'''
      reason: Forbidden
    - expression: request.operation != 'UPDATE' || object.spec.persistentVolumeReclaimPolicy == 'Retain'
        || !(has(object.metadata.annotations) && 'fleetkeeper.io/quarantine' in object.metadata.annotations)
        && !(has(request.options.fieldManager) && request.options.fieldManager == 'kubectl-replace')
      messageExpression: '''Fleetkeeper keeps PV '' + oldObject.metadata.name + '' on Retain so that its
        data outlives its PVC, and sets Retain again while a scope covers that PVC. To change the policy
        on purpose, remove the note too: kubectl patch pv '' + oldObject.metadata.name + '' --type=merge
        -p \''{"metadata":{"annotations":{"fleetkeeper.io/quarantine":null}},"spec":{"persistentVolumeReclaimPolicy":"''
        + object.spec.persistentVolumeReclaimPolicy + ''"}}\'''''
      reason: Forbidden
- apiVersion: ''
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: fleetkeeper-keep-pvs
  spec:
    policyName: fleetkeeper-keep-pvs
    validationActions:
    - Deny

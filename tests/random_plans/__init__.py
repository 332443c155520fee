"""Random plans on random namespaces. The cluster is the judge: what did its controllers destroy?"""

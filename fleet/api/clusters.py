"""The `clusters/` endpoints, which register, list and configure clusters."""

from typing import Any

import msgspec
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.permissions import IsAuthenticated
from rest_framework.request import Request
from rest_framework.response import Response

from fleet.api.base import Input, Routes, Struct, validated
from fleet.api.checks import CheckInput, CheckReply, ManifestsParser, reply_for
from fleet.api.schema import schema_of
from fleet.filters import ClusterFilter
from fleet.models import Breaker, Cluster, Health, Role
from fleet.services.admin import clusters, credential_check
from fleet.services.approvals import breaker
from fleet.services.core import access, connections, repeats
from fleet.services.loop import reconcile
from fleet.services.reports import checks, previews
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Unread
from reconciler.planner.claim_lookup import ClaimVerdict


class BreakerSerializer(serializers.ModelSerializer[Breaker]):
    class Meta:
        model = Breaker
        fields = read_only_fields = ("tripped_at", "reason")


class ClusterSerializer(serializers.ModelSerializer[Cluster]):
    labels = Struct(dict[str, str])
    policy = Struct(Policy | None, help_text="Null unless you may see the whole cluster.")
    health = serializers.ChoiceField(Health.values, help_text="`ok` only after a recent and complete read.")
    problems = Struct(list[str], help_text="Why the cluster's findings may be incomplete.")
    unread = Struct(list[Unread])
    breaker = serializers.SerializerMethodField(
        help_text="The circuit breaker that blocks clean-ups. Null unless it has tripped."
    )
    reading = serializers.SerializerMethodField(help_text="Whether a worker is reading the cluster now.")
    credentials_warning = serializers.CharField(
        help_text="Set if the credentials have expired, or expire within a week and are not renewed "
        "automatically."
    )

    class Meta:
        model = Cluster
        fields = read_only_fields = (
            *("name", "labels", "source", "server", "identity", "allow_writes", "policy"),
            *("health", "problems", "error", "unread", "last_read_at", "last_attempt_at", "breaker"),
            *("read_requested", "reading", "credentials_end_at", "credentials_renew"),
            *(
                "credentials_account",
                "credentials_problem",
                "credentials_warning",
                "credentials_life_seconds",
            ),
        )

    def to_representation(self, cluster: Cluster) -> dict[str, Any]:
        shown = super().to_representation(cluster)
        if access.can(self.context["request"].user, Role.VIEWER, cluster):
            return shown
        # Hide these: the policy names other namespaces, and the breaker's reason counts their PVCs.
        tripped = shown["breaker"] and shown["breaker"] | {"reason": ""}
        hidden = dict.fromkeys(("server", "identity", "credentials_account", "credentials_problem"), "")
        return shown | hidden | {"policy": None, "breaker": tripped}

    def get_reading(self, cluster: Cluster) -> bool:
        return bool(cluster.lease_token)

    @extend_schema_field(BreakerSerializer(allow_null=True))
    def get_breaker(self, cluster: Cluster) -> Any:
        row = getattr(cluster, "breaker", None)
        return BreakerSerializer(row).data if row and row.tripped_at else None


class RegisteredSerializer(ClusterSerializer):
    warning = serializers.SerializerMethodField(
        help_text="Set if the same cluster is already registered under another name."
    )

    class Meta:
        model = Cluster
        fields = read_only_fields = (*ClusterSerializer.Meta.fields, "warning")

    def get_warning(self, cluster: Cluster) -> str:
        return repeats.warning(cluster)


class ClusterSettings(Input):
    allow_writes = serializers.BooleanField(required=False)
    policy = serializers.DictField(
        required=False,
        help_text="Policy fields to merge into the current policy. A null value restores the field's "
        "default.",
    )
    labels = serializers.DictField(
        child=serializers.CharField(allow_blank=True),
        required=False,
        help_text="Replaces all of the cluster's labels.",
    )


_KUBECONFIG = "The text of a kubeconfig. Tokens and certificates must be inline."


class _WithContext(ClusterSettings):
    context = serializers.CharField(required=False, allow_blank=True, allow_null=True, max_length=1000)  # type: ignore[assignment]


class Registration(_WithContext):
    name = serializers.CharField(max_length=100)
    identity = serializers.RegexField(
        r"^[\w-]{1,64}$",
        required=False,
        help_text="The UID of the kube-system namespace, which identifies the cluster. By default it is "
        "taken from the first read.",
    )
    kubeconfig = serializers.CharField(trim_whitespace=False, help_text=_KUBECONFIG)


class ClusterChange(_WithContext):
    kubeconfig = serializers.CharField(
        required=False, trim_whitespace=False, help_text=f"{_KUBECONFIG} Requires an admin of the fleet."
    )
    token = serializers.CharField(
        required=False, max_length=20_000, help_text="Replaces only the token of the stored kubeconfig."
    )
    untested = serializers.BooleanField(
        required=False, help_text="Store the credentials without trying them."
    )

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        if "kubeconfig" in given and "token" in given:
            raise serializers.ValidationError("Give either `kubeconfig` or `token`.")
        if "kubeconfig" not in given and "context" in given:
            raise serializers.ValidationError("`context` can only be given together with `kubeconfig`.")
        return given


class ClaimQuery(serializers.Serializer[Any]):
    namespace = serializers.CharField(max_length=63)
    name = serializers.CharField(max_length=253)


class ClusterRoutes(mixins.RetrieveModelMixin, Routes[Cluster]):
    """The registered clusters. Their credentials are never returned."""

    queryset = Cluster.objects.select_related("breaker").defer("encrypted_kubeconfig")
    serializer_class = ClusterSerializer
    filterset_class = ClusterFilter
    lookup_field = "name"
    lookup_value_regex = "[A-Za-z0-9._-]+"

    @extend_schema(request=Registration, responses={201: RegisteredSerializer})
    def create(self, request: Request) -> Response:
        """Register a cluster, read-only unless `allow_writes` is true. Requires an admin of the fleet."""
        access.require(self.actor, Role.ADMIN)
        body = self.body(Registration)
        new = connections.inline_credentials(body.pop("kubeconfig"), body.pop("context", None))
        new.identity = body.pop("identity", "")
        cluster = clusters.register(self.actor, body.pop("name"), new, **body)
        return Response(RegisteredSerializer(cluster, context=self.get_serializer_context()).data, 201)

    @extend_schema(request=ClusterChange)
    def partial_update(self, request: Request, name: str) -> Response:
        """Change a cluster's `allow_writes`, policy, labels or credentials.

        Requires an admin of the cluster, or an admin of the fleet to change the credentials.
        """
        cluster, body, new = self.get_object(), self.body(ClusterChange), None
        untested = body.pop("untested", False)
        if "kubeconfig" in body or "token" in body:
            # Check the role before testing the credentials, which calls whatever address the kubeconfig
            # names.
            access.require(self.actor, Role.ADMIN)
            if "token" in body:
                new = connections.with_token(cluster, body.pop("token"))
            else:
                new = connections.inline_credentials(body.pop("kubeconfig"), body.pop("context", None))
            if not untested:
                credential_check.check_replacement(cluster, new)
        clusters.reconfigure(self.actor, cluster, new, **body)
        return self.one(cluster)

    def destroy(self, request: Request, name: str) -> Response:
        """Remove a cluster from Fleetkeeper, with its findings and plans. Requires an admin of the fleet."""
        clusters.remove(self.actor, self.get_object())
        return Response(status=204)

    @extend_schema(request=None, responses={202: ClusterSerializer})
    @action(detail=True, methods=["post"])
    def reconcile(self, request: Request, name: str) -> Response:
        """Ask for the cluster to be read now. The read has finished when `last_attempt_at` changes."""
        cluster = self.get_object()
        reconcile.request_reconcile(self.actor, cluster)
        return self.one(self.get_object(), 202)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="reset-breaker")
    def reset_breaker(self, request: Request, name: str) -> Response:
        """Reset a tripped breaker, so that clean-ups can run again. Requires an admin of the cluster."""
        breaker.reset(self.actor, self.get_object())
        return self.one(self.get_object())

    @extend_schema(request=CheckInput, responses={200: schema_of(CheckReply)})
    @action(
        detail=True, methods=["post"], permission_classes=[IsAuthenticated], parser_classes=[ManifestsParser]
    )
    def check(self, request: Request, name: str) -> Response:
        """Report which data would be destroyed by applying some manifests. A read-only token is enough."""
        return Response(
            reply_for(checks.check_manifests(self.actor, self.get_object(), **self.body(CheckInput)))
        )

    @extend_schema(parameters=[ClaimQuery], responses={200: schema_of(ClaimVerdict)})
    @action(detail=True)
    def claim(self, request: Request, name: str) -> Response:
        """Explain why a PVC is or is not reported as an orphan, as of the last read."""
        cluster, claim = self.get_object(), validated(ClaimQuery, request.query_params)
        access.require(self.actor, Role.VIEWER, cluster, claim["namespace"])
        return Response(
            msgspec.to_builtins(previews.explain_claim(cluster, claim["namespace"], claim["name"]))
        )

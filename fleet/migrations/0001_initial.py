import django.contrib.auth.models
import django.contrib.auth.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
    ]

    operations = [
        migrations.CreateModel(
            name="AuditHead",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("length", models.BigIntegerField(default=0)),
                (
                    "hash",
                    models.CharField(
                        default="0000000000000000000000000000000000000000000000000000000000000000",
                        max_length=64,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Cluster",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("last_read_at", models.DateTimeField(blank=True, null=True)),
                ("last_attempt_at", models.DateTimeField(blank=True, null=True)),
                ("error", models.TextField(blank=True)),
                ("failures", models.PositiveIntegerField(default=0)),
                ("unread", models.JSONField(blank=True, default=list)),
                ("counts", models.JSONField(blank=True, default=dict)),
                ("reads", models.BigIntegerField(default=0)),
                ("read_seconds", models.FloatField(default=0)),
                ("next_read_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("read_requested", models.BooleanField(default=False)),
                ("woken_at", models.DateTimeField(blank=True, null=True)),
                ("lease_token", models.CharField(blank=True, max_length=32)),
                ("lease_until", models.DateTimeField(blank=True, null=True)),
                ("name", models.CharField(max_length=100, unique=True)),
                ("labels", models.JSONField(blank=True, default=dict)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "source",
                    models.CharField(
                        choices=[
                            ("inline", "Stored kubeconfig"),
                            ("file", "Kubeconfig on the server"),
                            ("service-account", "The pod's service account"),
                            ("upload", "Uploaded dump"),
                        ],
                        max_length=20,
                    ),
                ),
                ("encrypted_kubeconfig", models.TextField(blank=True)),
                ("kubeconfig_path", models.TextField(blank=True)),
                ("context", models.TextField(blank=True)),
                ("server", models.TextField(blank=True)),
                ("identity", models.CharField(blank=True, max_length=64)),
                ("allow_writes", models.BooleanField(default=False)),
                ("policy_overrides", models.JSONField(blank=True, default=dict)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Freeze",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("since", models.DateTimeField(blank=True, null=True)),
                ("by", models.CharField(blank=True, max_length=200)),
                ("reason", models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="Heartbeat",
            fields=[
                ("name", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("sent_at", models.DateTimeField(blank=True, null=True)),
                ("seen_at", models.DateTimeField(blank=True, null=True)),
                ("drained_to", models.DateTimeField(blank=True, null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Notification",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("destination", models.CharField(max_length=32)),
                (
                    "topic",
                    models.CharField(
                        choices=[
                            ("plan-failed", "Plans that failed"),
                            ("plan-waiting", "Plans that wait for approval"),
                            ("finding", "New findings"),
                        ],
                        max_length=20,
                    ),
                ),
                ("text", models.TextField()),
                ("path", models.TextField()),
                ("count", models.PositiveIntegerField(default=1)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="PasswordThrottle",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=64, unique=True)),
                ("tries", models.PositiveIntegerField(default=0)),
                ("started_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="User",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                ("last_login", models.DateTimeField(blank=True, null=True, verbose_name="last login")),
                (
                    "is_superuser",
                    models.BooleanField(
                        default=False,
                        help_text="Designates that this user has all permissions without explicitly assigning them.",
                        verbose_name="superuser status",
                    ),
                ),
                (
                    "username",
                    models.CharField(
                        error_messages={"unique": "A user with that username already exists."},
                        help_text="Required. 150 characters or fewer. Letters, digits and @/./+/-/_ only.",
                        max_length=150,
                        unique=True,
                        validators=[django.contrib.auth.validators.UnicodeUsernameValidator()],
                        verbose_name="username",
                    ),
                ),
                ("first_name", models.CharField(blank=True, max_length=150, verbose_name="first name")),
                ("last_name", models.CharField(blank=True, max_length=150, verbose_name="last name")),
                ("email", models.EmailField(blank=True, max_length=254, verbose_name="email address")),
                (
                    "is_staff",
                    models.BooleanField(
                        default=False,
                        help_text="Designates whether the user can log into this admin site.",
                        verbose_name="staff status",
                    ),
                ),
                (
                    "is_active",
                    models.BooleanField(
                        default=True,
                        help_text="Designates whether this user should be treated as active. Unselect this instead of deleting accounts.",
                        verbose_name="active",
                    ),
                ),
                (
                    "date_joined",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="date joined"),
                ),
                (
                    "groups",
                    models.ManyToManyField(
                        blank=True,
                        help_text="The groups this user belongs to. A user will get all permissions granted to each of their groups.",
                        related_name="user_set",
                        related_query_name="user",
                        to="auth.group",
                        verbose_name="groups",
                    ),
                ),
                (
                    "user_permissions",
                    models.ManyToManyField(
                        blank=True,
                        help_text="Specific permissions for this user.",
                        related_name="user_set",
                        related_query_name="user",
                        to="auth.permission",
                        verbose_name="user permissions",
                    ),
                ),
            ],
            options={
                "verbose_name": "user",
                "verbose_name_plural": "users",
                "abstract": False,
            },
            managers=[
                ("objects", django.contrib.auth.models.UserManager()),
            ],
        ),
        migrations.CreateModel(
            name="ApiToken",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("hint", models.CharField(max_length=12)),
                ("read_only", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("expires_at", models.DateTimeField()),
                ("last_used_at", models.DateTimeField(blank=True, null=True)),
                ("revoked_at", models.DateTimeField(blank=True, null=True)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tokens",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("format", models.PositiveSmallIntegerField(default=1)),
                ("at", models.DateTimeField(db_index=True)),
                ("actor", models.CharField(max_length=200)),
                ("action", models.CharField(max_length=60)),
                ("cluster_id", models.BigIntegerField(null=True)),
                ("cluster_name", models.CharField(blank=True, max_length=100)),
                ("namespace", models.CharField(blank=True, max_length=63)),
                ("target", models.TextField(blank=True)),
                ("plan_id", models.BigIntegerField(db_index=True, null=True)),
                ("summary", models.TextField()),
                ("data", models.JSONField(default=dict)),
                ("previous_hash", models.CharField(max_length=64)),
                ("hash", models.CharField(max_length=64)),
            ],
            options={
                "ordering": ["-id"],
                "indexes": [
                    models.Index(
                        fields=["cluster_id", "id", "at", "actor", "action"], name="audit_by_cluster"
                    ),
                    models.Index(fields=["cluster_name", "id", "cluster_id"], name="audit_by_cluster_name"),
                    models.Index(fields=["namespace", "id", "cluster_id"], name="audit_by_namespace"),
                    models.Index(fields=["actor", "id", "action", "cluster_id"], name="audit_by_actor"),
                    models.Index(fields=["action", "id", "actor", "cluster_id"], name="audit_by_action"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Breaker",
            fields=[
                (
                    "cluster",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="breaker",
                        serialize=False,
                        to="fleet.cluster",
                    ),
                ),
                ("tripped_at", models.DateTimeField(blank=True, null=True)),
                ("reason", models.TextField(blank=True)),
                ("reset_at", models.DateTimeField(blank=True, null=True)),
            ],
        ),
        migrations.CreateModel(
            name="NodeCensus",
            fields=[
                (
                    "cluster",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="fleet.cluster",
                    ),
                ),
                ("ready", models.JSONField(default=list)),
                ("lost", models.JSONField(default=dict)),
            ],
        ),
        migrations.CreateModel(
            name="Finding",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("api_version", models.CharField(max_length=317)),
                ("kind", models.CharField(max_length=63)),
                ("namespace", models.CharField(blank=True, max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("uid", models.CharField(max_length=64)),
                ("rule", models.CharField(max_length=40)),
                ("summary", models.TextField()),
                ("fixable", models.BooleanField(default=False)),
                ("remedy_names", models.TextField(blank=True)),
                ("node", models.CharField(blank=True, max_length=253)),
                ("bytes", models.BigIntegerField(default=0)),
                ("storage_class", models.CharField(blank=True, max_length=253)),
                ("blocked_replicas", models.PositiveIntegerField(default=0)),
                ("queue", models.CharField(blank=True, max_length=253)),
                ("cpu_millis", models.BigIntegerField(default=0)),
                ("memory_bytes", models.BigIntegerField(default=0)),
                ("gpus", models.BigIntegerField(default=0)),
                ("first_seen", models.DateTimeField()),
                ("reopened_at", models.DateTimeField(blank=True, null=True)),
                ("resolved_at", models.DateTimeField(blank=True, null=True)),
                ("seen_since", models.DateTimeField()),
                ("seen_since_read", models.BigIntegerField(default=0)),
                ("seen_until", models.DateTimeField(blank=True, null=True)),
                ("last_used_by", models.TextField(blank=True)),
                ("last_used_at", models.DateTimeField(blank=True, null=True)),
                ("snoozed_until", models.DateTimeField(blank=True, null=True)),
                ("dismissed", models.BooleanField(default=False)),
                ("quiet_reason", models.TextField(blank=True)),
                ("content_digest", models.CharField(blank=True, max_length=32)),
                ("content", models.JSONField()),
                (
                    "cluster",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="fleet.cluster"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Grant",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "role",
                    models.PositiveSmallIntegerField(
                        choices=[(1, "viewer"), (2, "operator"), (3, "approver"), (4, "admin")]
                    ),
                ),
                ("namespace", models.CharField(blank=True, max_length=63)),
                ("from_oidc", models.BooleanField(default=False)),
                (
                    "cluster",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="grants",
                        to="fleet.cluster",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="grants",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Plan",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("api_version", models.CharField(max_length=317)),
                ("kind", models.CharField(max_length=63)),
                ("namespace", models.CharField(blank=True, max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("uid", models.CharField(max_length=64)),
                ("target_namespace", models.CharField(blank=True, max_length=63)),
                ("identity", models.CharField(blank=True, max_length=64)),
                ("confirmed_run", models.BigIntegerField(blank=True, null=True)),
                ("rule", models.CharField(blank=True, max_length=40)),
                ("action", models.CharField(max_length=40)),
                ("summary", models.TextField()),
                ("format", models.PositiveSmallIntegerField(default=1)),
                ("content", models.JSONField()),
                ("digest", models.CharField(max_length=64)),
                ("confirmation", models.CharField(blank=True, max_length=253)),
                ("destroys_data", models.BooleanField(default=False)),
                ("object_count", models.PositiveIntegerField(default=0)),
                ("bytes", models.BigIntegerField(default=0)),
                ("freed_bytes", models.BigIntegerField(default=0)),
                ("quarantined_bytes", models.BigIntegerField(default=0)),
                ("storage_class", models.CharField(blank=True, max_length=253)),
                ("unblocked_replicas", models.PositiveIntegerField(default=0)),
                ("cpu_millis", models.BigIntegerField(default=0)),
                ("memory_bytes", models.BigIntegerField(default=0)),
                ("gpus", models.BigIntegerField(default=0)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("proposed", "Proposed"),
                            ("approved", "Approved"),
                            ("applying", "Applying"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("stale", "Stale"),
                            ("rejected", "Rejected"),
                            ("expired", "Expired"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="proposed",
                        max_length=12,
                    ),
                ),
                ("saved_progress", models.JSONField(blank=True, default=dict)),
                ("message", models.TextField(blank=True)),
                ("wrote", models.BooleanField(default=False)),
                ("stop_reason", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("expires_at", models.DateTimeField()),
                ("approved_at", models.DateTimeField(blank=True, null=True)),
                ("started_at", models.DateTimeField(blank=True, null=True)),
                ("finished_at", models.DateTimeField(blank=True, null=True)),
                ("wake_at", models.DateTimeField(blank=True, null=True)),
                ("woken_at", models.DateTimeField(blank=True, null=True)),
                ("lease_token", models.CharField(blank=True, max_length=32)),
                ("lease_until", models.DateTimeField(blank=True, null=True)),
                ("broken_turns", models.PositiveSmallIntegerField(default=0)),
                ("unreachable_since", models.DateTimeField(blank=True, null=True)),
                (
                    "approved_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "cluster",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="fleet.cluster"),
                ),
                (
                    "finding",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="plans",
                        to="fleet.finding",
                    ),
                ),
                (
                    "requested_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ObjectLock",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("identity", models.CharField(max_length=64)),
                ("uid", models.CharField(db_index=True, max_length=64)),
                ("label", models.TextField()),
                ("held", models.BooleanField(default=False)),
                (
                    "plan",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="locks", to="fleet.plan"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="QuarantinedVolume",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("api_version", models.CharField(max_length=317)),
                ("kind", models.CharField(max_length=63)),
                ("namespace", models.CharField(blank=True, max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("uid", models.CharField(max_length=64)),
                ("claim_name", models.CharField(max_length=253)),
                ("saved_claim", models.JSONField()),
                ("former_policy", models.CharField(max_length=20)),
                ("bytes", models.BigIntegerField(default=0)),
                ("storage_class", models.CharField(blank=True, max_length=253)),
                ("quarantined_at", models.DateTimeField()),
                (
                    "cluster",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="fleet.cluster"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Shard",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("namespace", models.CharField(blank=True, max_length=63)),
                ("kind", models.CharField(max_length=317)),
                ("bucket", models.PositiveIntegerField()),
                ("digest", models.CharField(max_length=32)),
                ("data", models.BinaryField()),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="fleet.cluster",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SignInLink",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("expires_at", models.DateTimeField()),
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="StandingApproval",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("namespace", models.CharField(blank=True, max_length=63)),
                ("rule", models.CharField(max_length=40)),
                ("remedy", models.CharField(max_length=40)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("voided_at", models.DateTimeField(blank=True, null=True)),
                (
                    "approver",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="standing_approvals",
                        to="fleet.cluster",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="plan",
            name="standing",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="plans",
                to="fleet.standingapproval",
            ),
        ),
        migrations.CreateModel(
            name="StepRecord",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("index", models.PositiveIntegerField()),
                ("record", models.TextField()),
                (
                    "plan",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="step_records",
                        to="fleet.plan",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Workload",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("api_version", models.CharField(max_length=317)),
                ("kind", models.CharField(max_length=63)),
                ("namespace", models.CharField(blank=True, max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("uid", models.CharField(max_length=64)),
                ("replicas", models.PositiveIntegerField(null=True)),
                ("ready_replicas", models.PositiveIntegerField(default=0)),
                ("paused", models.BooleanField(default=False)),
                ("held", models.BooleanField(default=False)),
                (
                    "cluster",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="fleet.cluster"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ClaimUse",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("uid", models.CharField(max_length=64)),
                ("used_by", models.TextField()),
                ("ended_at", models.DateTimeField()),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="fleet.cluster",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("cluster", "uid"), name="one_use_per_claim")],
            },
        ),
        migrations.CreateModel(
            name="Cooldown",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=200)),
                ("until", models.DateTimeField()),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="fleet.cluster"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("cluster", "key"), name="one_cooldown")],
            },
        ),
        migrations.CreateModel(
            name="DailyTotal",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("namespace", models.CharField(blank=True, max_length=63)),
                ("day", models.DateField()),
                ("findings", models.PositiveIntegerField(default=0)),
                ("bytes", models.BigIntegerField(default=0)),
                ("blocked_replicas", models.BigIntegerField(default=0)),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="fleet.cluster",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["day", "findings", "bytes", "blocked_replicas"], name="total_by_day")
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("cluster", "day", "namespace"), name="one_total_per_day")
                ],
            },
        ),
        migrations.AddIndex(
            model_name="finding",
            index=models.Index(
                condition=models.Q(("resolved_at", None)),
                fields=[
                    "-blocked_replicas",
                    "-bytes",
                    "-id",
                    "cluster",
                    "rule",
                    "fixable",
                    "namespace",
                    "dismissed",
                    "snoozed_until",
                    "resolved_at",
                ],
                name="finding_by_urgency",
            ),
        ),
        migrations.AddIndex(
            model_name="finding",
            index=models.Index(
                condition=models.Q(("resolved_at", None), ("node__gt", "")),
                fields=[
                    "cluster",
                    "node",
                    "rule",
                    "fixable",
                    "blocked_replicas",
                    "namespace",
                    "dismissed",
                    "snoozed_until",
                    "resolved_at",
                ],
                name="finding_by_node",
            ),
        ),
        migrations.AddIndex(
            model_name="finding",
            index=models.Index(
                condition=models.Q(("resolved_at", None), ("rule", "leaked-podgroup")),
                fields=[
                    "cluster",
                    "queue",
                    "rule",
                    "cpu_millis",
                    "memory_bytes",
                    "gpus",
                    "namespace",
                    "dismissed",
                    "snoozed_until",
                    "resolved_at",
                ],
                name="finding_by_queue",
            ),
        ),
        migrations.AddIndex(
            model_name="finding",
            index=models.Index(
                condition=models.Q(("resolved_at", None)), fields=["bytes", "id"], name="finding_by_size"
            ),
        ),
        migrations.AddIndex(
            model_name="finding",
            index=models.Index(
                condition=models.Q(("resolved_at", None)), fields=["first_seen", "id"], name="finding_by_age"
            ),
        ),
        migrations.AddIndex(
            model_name="finding",
            index=models.Index(
                condition=models.Q(("resolved_at", None)), fields=["name", "id"], name="finding_by_name"
            ),
        ),
        migrations.AddIndex(
            model_name="finding",
            index=models.Index(
                condition=models.Q(("resolved_at", None), _negated=True),
                fields=["resolved_at", "id"],
                name="finding_by_resolution",
            ),
        ),
        migrations.AddIndex(
            model_name="finding",
            index=models.Index(
                condition=models.Q(("resolved_at", None)),
                fields=[
                    "cluster",
                    "rule",
                    "storage_class",
                    "fixable",
                    "bytes",
                    "blocked_replicas",
                    "namespace",
                    "dismissed",
                    "snoozed_until",
                    "resolved_at",
                ],
                name="finding_totals",
            ),
        ),
        migrations.AddConstraint(
            model_name="finding",
            constraint=models.UniqueConstraint(
                fields=("cluster", "rule", "uid"), name="one_finding_per_object"
            ),
        ),
        migrations.AddConstraint(
            model_name="grant",
            constraint=models.CheckConstraint(
                condition=models.Q(("namespace", ""), ("cluster__isnull", False), _connector="OR"),
                name="namespace_needs_cluster",
            ),
        ),
        migrations.AddConstraint(
            model_name="objectlock",
            constraint=models.UniqueConstraint(
                condition=models.Q(("held", True)), fields=("identity", "uid"), name="one_plan_per_object"
            ),
        ),
        migrations.AddIndex(
            model_name="quarantinedvolume",
            index=models.Index(fields=["quarantined_at", "id"], name="quarantine_by_age"),
        ),
        migrations.AddConstraint(
            model_name="quarantinedvolume",
            constraint=models.UniqueConstraint(fields=("cluster", "uid"), name="one_row_per_volume"),
        ),
        migrations.AddConstraint(
            model_name="shard",
            constraint=models.UniqueConstraint(
                fields=("cluster", "namespace", "kind", "bucket"), name="one_row_per_shard"
            ),
        ),
        migrations.AddConstraint(
            model_name="standingapproval",
            constraint=models.UniqueConstraint(
                fields=("cluster", "namespace", "rule"), name="one_standing_approval"
            ),
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(fields=["state", "expires_at"], name="plan_by_state"),
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(fields=["identity", "finished_at"], name="plan_by_finish"),
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(fields=["uid"], name="plan_by_object"),
        ),
        migrations.AddConstraint(
            model_name="steprecord",
            constraint=models.UniqueConstraint(fields=("plan", "index"), name="one_record_per_step"),
        ),
        migrations.AddIndex(
            model_name="workload",
            index=models.Index(fields=["name", "id"], name="workload_by_name"),
        ),
        migrations.AddIndex(
            model_name="workload",
            index=models.Index(fields=["cluster", "namespace", "name"], name="workload_by_place"),
        ),
        migrations.AddConstraint(
            model_name="workload",
            constraint=models.UniqueConstraint(fields=("cluster", "uid"), name="one_row_per_workload"),
        ),
    ]

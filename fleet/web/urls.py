from django.urls import path
from django.views.generic import TemplateView

_soon = TemplateView.as_view(template_name="base.html")

urlpatterns = [
    path("", _soon, name="overview"),
    path("clusters/", _soon, name="cluster-list"),
    path("clusters/<str:name>/", _soon, name="cluster"),
    path("findings/", _soon, name="finding-list"),
    path("findings/<int:pk>/", _soon, name="finding"),
    path("workloads/", _soon, name="workload-list"),
    path("plans/", _soon, name="plan-list"),
    path("plans/<int:pk>/", _soon, name="plan"),
    path("quarantine/", _soon, name="quarantine-list"),
    path("audit/", _soon, name="audit-list"),
    path("approvals/", _soon, name="standing-list"),
]

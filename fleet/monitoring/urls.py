from django.urls import path

from fleet.monitoring import views

urlpatterns = [
    path("healthz", views.liveness, name="healthz"),
    path("readyz", views.readiness, name="readyz"),
    path("metrics", views.metrics, name="metrics"),
]

from django.urls import include, path

urlpatterns = [
    path("", include("fleet.monitoring.urls")),
    path("", include("fleet.web.accounts.urls")),
    path("", include("fleet.web.administration.urls")),
    path("", include("fleet.web.urls")),
    path("api/", include("fleet.api.urls")),
]

handler500 = "fleet.api.errors.server_error"

from django.urls import include, path

urlpatterns = [
    path("", include("fleet.accounts.urls")),
]

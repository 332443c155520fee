from django.urls import include, path

from fleet.web.administration import add, routes, settings, upload

_of_a_cluster = [
    path("", settings.show_settings, name="cluster-settings"),
    path("writes/", settings.set_writes, name="cluster-writes"),
    path("labels/", settings.set_labels, name="cluster-labels"),
    path("policy/", settings.set_policy, name="cluster-policy"),
    path("check/", settings.check_connection, name="cluster-check"),
    path("credentials/", settings.replace_credentials, name="cluster-credentials"),
    path("forget-identity/", settings.forget_identity, name="cluster-forget-identity"),
    path("remove/", settings.remove_cluster, name="cluster-remove"),
    path("dump/", upload.upload_dump, name="cluster-upload-again"),
]

# No cluster's name begins with a dash, so these two hide none.
urlpatterns = [
    path("clusters/-/add/", add.add_cluster, name="cluster-add"),
    path("clusters/-/upload/", upload.upload_dump, name="cluster-upload"),
    path("clusters/<str:name>/settings/", include(_of_a_cluster)),
    path("notifications/", routes.show_routes, name="route-list"),
    path("notifications/<int:pk>/test/", routes.send_test, name="route-test"),
    path("notifications/<int:pk>/remove/", routes.remove_route, name="route-remove"),
]

from django.urls import path

from fleet.services.admin.accounts.sign_in import LINK_PATH
from fleet.web.accounts import account, oidc, people, sign_in, tokens

urlpatterns = [
    path("accounts/login/", sign_in.with_password, name="account_login"),
    path(LINK_PATH, sign_in.with_link, name="sign-in-link"),
    path("accounts/logout/", sign_in.sign_out, name="account_logout"),
    path("accounts/oidc/<str:provider_id>/login/", oidc.start, name="openid_connect_login"),
    path("accounts/oidc/<str:provider_id>/login/callback/", oidc.finish, name="openid_connect_callback"),
    path("account/", account.show_account, name="account"),
    path("tokens/", tokens.list_tokens, name="tokens"),
    path("tokens/<int:pk>/revoke/", tokens.revoke_token, name="token-revoke"),
    path("people/", people.list_people, name="people"),
    path("people/<int:pk>/link/", people.make_link, name="person-link"),
    path("people/<int:pk>/deactivate/", people.deactivate, name="person-deactivate"),
    path("people/<int:pk>/reactivate/", people.reactivate, name="person-reactivate"),
    path("grants/<int:pk>/revoke/", people.revoke_grant, name="grant-revoke"),
]

"""A stand-in OIDC provider on loopback: discovery, the code flow with PKCE, refresh tokens and userinfo."""

import base64
import hashlib
import secrets
import threading
import time
from urllib.parse import urlencode

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from werkzeug import Request, Response
from werkzeug.serving import make_server
from werkzeug.utils import redirect

CLIENT_ID, CLIENT_SECRET = "fleetkeeper", "the-client-secret"


class Provider:
    """It signs in whoever `claims` describes. `only_in_token` is laid over the ID token's claims."""

    def __init__(self):
        self.claims, self.only_in_token, self._challenges = {}, {}, {}
        # Those that it honours, each once. With None it gives none.
        self.refresh_tokens = set()
        self.id_token_on_refresh = True
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._server = make_server("127.0.0.1", 0, Request.application(self._answer))
        self.issuer = f"http://127.0.0.1:{self._server.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()

    def _answer(self, request):
        if request.path == "/authorize":
            code = secrets.token_hex()
            self._challenges[code] = request.args["code_challenge"], request.args["nonce"]
            query = urlencode({"code": code, "state": request.args["state"]})
            return redirect(f"{request.args['redirect_uri']}?{query}")
        pages = {
            "/.well-known/openid-configuration": self._discovery,
            "/token": lambda: self._token(request.form),
            "/userinfo": lambda: self.claims,
        }
        body = pages[request.path]()
        return Response(
            Response.json_module.dumps(body), 400 if "error" in body else 200, mimetype="application/json"
        )

    def _discovery(self):
        paths = {
            "authorization_endpoint": "authorize",
            "token_endpoint": "token",
            "userinfo_endpoint": "userinfo",
        }
        return {"issuer": self.issuer, "jwks_uri": f"{self.issuer}/keys"} | {
            name: f"{self.issuer}/{path}" for name, path in paths.items()
        }

    def _token(self, form):
        if form["client_secret"] != CLIENT_SECRET:
            return {"error": "invalid_client"}
        if form["grant_type"] == "refresh_token":
            if form["refresh_token"] not in self.refresh_tokens:
                return {"error": "invalid_grant"}
            self.refresh_tokens.remove(form["refresh_token"])
            return self._grant({} if self.id_token_on_refresh else None)
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        challenge, nonce = self._challenges.pop(form["code"], (None, None))
        return self._grant({"nonce": nonce}) if challenge == proof.decode() else {"error": "invalid_grant"}

    def _grant(self, in_id_token):
        granted = {"access_token": secrets.token_hex(), "token_type": "Bearer"}
        if in_id_token is not None:
            claims = {
                "iss": self.issuer,
                "aud": CLIENT_ID,
                "exp": time.time() + 3600,
                "sub": self.claims["sub"],
            }
            granted["id_token"] = jwt.encode(claims | in_id_token | self.only_in_token, self._key, "ES256")
        if self.refresh_tokens is not None:
            granted["refresh_token"] = secrets.token_hex()
            self.refresh_tokens.add(granted["refresh_token"])
        return granted

# Build from the repository's root: docker build -f docker/Dockerfile -t fleetkeeper .
FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY fleet fleet
COPY reconciler reconciler
COPY static static
COPY templates templates
RUN python -m venv /opt/fleetkeeper \
    && /opt/fleetkeeper/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim
# For `fleetkeeper backup`. pg_dump refuses a server newer than itself, and Debian's own lags behind.
ARG POSTGRES_VERSION=18
RUN apt-get update \
    && apt-get install --yes --no-install-recommends postgresql-common \
    && /usr/share/postgresql-common/pgdg/apt.postgresql.org.sh -y \
    && apt-get install --yes --no-install-recommends "postgresql-client-$POSTGRES_VERSION" \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --user-group --create-home --home-dir /var/lib/fleetkeeper fleetkeeper
COPY --from=build /opt/fleetkeeper /opt/fleetkeeper
ENV PATH=/opt/fleetkeeper/bin:$PATH FLEETKEEPER_HOME=/var/lib/fleetkeeper PYTHONUNBUFFERED=1
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
WORKDIR /var/lib/fleetkeeper
EXPOSE 8000
ENTRYPOINT ["fleetkeeper"]
CMD ["web", "--host=0.0.0.0", "--port=8000"]

# Build from the repository's root: docker build -f docker/Dockerfile -t fleetkeeper .
# Any Debian 12 image will do as the base. This one is chosen for its pg_dump, which `fleetkeeper backup` runs:
# pg_dump refuses a server newer than itself, and Debian's own is version 15.
ARG BASE=postgres:18-bookworm
FROM $BASE
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates postgresql-client python3-venv \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --user-group --create-home --home-dir /var/lib/fleetkeeper fleetkeeper
ENV PATH=/opt/fleetkeeper/bin:$PATH

WORKDIR /src
# The dependencies come first, so that a change of the source does not install them again.
COPY pyproject.toml constraints.txt ./
RUN python3 -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' > needed.txt \
    && python3 -m venv /opt/fleetkeeper \
    && pip install --no-cache-dir --constraint constraints.txt --requirement needed.txt
COPY README.md LICENSE ./
COPY fleet fleet
COPY reconciler reconciler
COPY static static
COPY templates templates
RUN pip install --no-cache-dir --constraint constraints.txt .

ENV FLEETKEEPER_HOME=/var/lib/fleetkeeper PYTHONUNBUFFERED=1
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
WORKDIR /var/lib/fleetkeeper
EXPOSE 8000
STOPSIGNAL SIGTERM
ENTRYPOINT ["fleetkeeper"]
CMD ["web", "--host=0.0.0.0", "--port=8000"]

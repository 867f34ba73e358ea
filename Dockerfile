FROM python:3.12-slim-bookworm AS build
# Optional features, as in pyproject.toml: --build-arg EXTRAS=mcp,web,voice
ARG EXTRAS=mcp,web
COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY src /source/src
RUN python -m venv /opt/famulus \
    && /opt/famulus/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source[${EXTRAS}]" \
    && touch /opt/famulus/.famulus-image

FROM python:3.12-slim-bookworm
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        bubblewrap curl git libmagic1 openssh-client procps ripgrep tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home --home-dir /data famulus \
    && ln -s /opt/famulus/bin/famulus /usr/local/bin/famulus
COPY --from=build /opt/famulus /opt/famulus

# The user's home is the one volume, and Famulus's home is /data/.famulus in it.
USER famulus
RUN mkdir -p /data/.famulus/workspace && chmod 700 /data/.famulus
WORKDIR /data/.famulus/workspace
VOLUME /data

# It runs in the workspace and outside the sandbox, so -I keeps the agent's files from being imported.
HEALTHCHECK --interval=60s --timeout=20s --start-period=30s \
    CMD famulus gateway status --json | python -I -c \
    "import json, sys, time; s = json.load(sys.stdin); sys.exit(not s['running'] or time.time() - s['heartbeat_at'] > 300)"
ENTRYPOINT ["tini", "--", "famulus"]
CMD ["gateway", "run"]

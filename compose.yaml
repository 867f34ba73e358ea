# Set up once with `docker compose run --rm famulus model`, then `docker compose up --detach`.
services:
  famulus:
    build:
      context: .
      args: {EXTRAS: "mcp,web"} # optional features, such as local, documents, slack or voice
    restart: unless-stopped
    stop_grace_period: 30s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    volumes: ["data:/data"]
    # Nothing listens until it is turned on. docs/backends.md says what each port needs.
    # ports: ["127.0.0.1:8642:8642", "127.0.0.1:8644:8644", "127.0.0.1:9119:9119"]

volumes:
  data:

"""The only way out of the sandbox: the table of who may reach what, and the proxy that applies it."""

# The official reference servers and conformance runner, with the Node.js 22 that the runner needs, for tests/mcp.
mcp_packages="server-everything@2026.8.31 server-filesystem@2026.8.31 conformance@0.1.16"
mcp=$FAMULUS_CI_CACHE/mcp-$(echo "$mcp_packages" | cksum | cut -d' ' -f1)
if [ ! -x "$mcp/npm/node_modules/.bin/conformance" ] && command -v micromamba >/dev/null; then
    conda_create "$mcp/node" 'nodejs>=22'
    # shellcheck disable=SC2046,SC2086
    PATH=$mcp/node/bin:$PATH npm install --silent --prefix "$mcp/npm" $(printf '@modelcontextprotocol/%s ' $mcp_packages)
fi
if [ -x "$mcp/npm/node_modules/.bin/conformance" ]; then
    export FAMULUS_TEST_MCP=$mcp
fi

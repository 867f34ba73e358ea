# A screen in memory, a window to put on it, and the catalog's desktop server, for tests/mcp/test_desktop.py.
command -v Xvfb >/dev/null && command -v xmessage >/dev/null || apt_install xvfb x11-utils libxtst6
desktop=$FAMULUS_CI_CACHE/desktop-1.8.0
if [ ! -x "$desktop/node_modules/.bin/computer-use-mcp" ] && command -v npm >/dev/null; then
    npm install --silent --prefix "$desktop" computer-use-mcp@1.8.0
fi
if [ -x "$desktop/node_modules/.bin/computer-use-mcp" ]; then
    export FAMULUS_TEST_DESKTOP=$desktop/node_modules/.bin/computer-use-mcp
fi

# Firefox with its driver, and axe-core, for tests/dashboard/browser. Chromium comes with web.sh.
apt_install firefox-esr

gecko=$FAMULUS_CI_CACHE/geckodriver
if [ ! -x "$gecko/bin/geckodriver" ] && command -v micromamba >/dev/null; then
    conda_create "$gecko" --no-deps geckodriver
fi
if [ -x "$gecko/bin/geckodriver" ]; then
    export FAMULUS_TEST_GECKODRIVER=$gecko/bin/geckodriver
fi

axe=$FAMULUS_CI_CACHE/axe-4.14.1
if [ ! -d "$axe/node_modules/axe-core" ] && command -v npm >/dev/null; then
    npm install --silent --prefix "$axe" axe-core@4.14.1
fi
if [ -d "$axe/node_modules/axe-core" ]; then
    export FAMULUS_TEST_AXE=$axe/node_modules/axe-core/axe.min.js
fi

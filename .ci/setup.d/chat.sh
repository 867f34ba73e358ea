# Real mail, IRC, Matrix and ntfy servers, for tests/channels and tests/accounts.
apt_install dovecot-imapd ngircd openssl

# Synapse has an environment of its own, so that its pins are not ours.
synapse=$FAMULUS_CI_CACHE/synapse
if [ ! -x "$synapse/bin/synapse_homeserver" ]; then
    "$(find_python)" -m venv --clear "$synapse"
    "$synapse/bin/pip" install --quiet matrix-synapse
fi
export FAMULUS_TEST_SYNAPSE=$synapse/bin/synapse_homeserver

ntfy=$FAMULUS_CI_CACHE/ntfy
if [ ! -x "$ntfy/bin/ntfy" ] && command -v micromamba >/dev/null; then
    conda_create "$ntfy" ntfy
fi
if [ -x "$ntfy/bin/ntfy" ]; then
    export FAMULUS_TEST_NTFY=$ntfy/bin/ntfy
fi

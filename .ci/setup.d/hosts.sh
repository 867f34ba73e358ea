# Real sandboxes, a real sshd and real Apptainer, and the programs whose ordinary work is tried in the sandbox.
apt_install bubblewrap openssh-server openssh-client procps util-linux bsdutils git gcc libc6-dev python3 ripgrep

apptainer=$FAMULUS_CI_CACHE/apptainer
if [ ! -x "$apptainer/bin/apptainer" ] && command -v micromamba >/dev/null; then
    conda_create "$apptainer" apptainer
fi
if [ -x "$apptainer/bin/apptainer" ]; then
    export APPTAINER=$apptainer/bin/apptainer
fi

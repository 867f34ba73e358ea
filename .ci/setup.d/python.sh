# conda-forge's newest Python, for tests/cli/test_other_python.py. Like uv's, it is built against an old glibc.
# The name changes each month, so that a cached one does not stay behind.
newest=$FAMULUS_CI_CACHE/python-$(date +%Y-%m)
if [ ! -x "$newest/bin/python3" ] && command -v micromamba >/dev/null; then
    conda_create "$newest" python
fi
if [ -x "$newest/bin/python3" ]; then
    export FAMULUS_TEST_PYTHON=$newest/bin/python3
fi

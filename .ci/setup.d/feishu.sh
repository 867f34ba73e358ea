# Feishu's SDK, to check the fake against. It is not in the dev extra, because it would hold websockets below 16.
use_venv
lark=(--quiet --no-deps lark-oapi==1.7.5 requests-toolbelt==1.0.0)
if command -v uv >/dev/null; then
    uv pip install --python "$venv/bin/python" "${lark[@]}"
else
    python -m pip --version >/dev/null || python -m ensurepip
    python -m pip install "${lark[@]}"
fi

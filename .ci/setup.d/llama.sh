# A real llama.cpp server and two small models, for tests/models/real.
llama=$FAMULUS_CI_CACHE/llama
if [ ! -x "$llama/bin/llama-server" ] && command -v micromamba >/dev/null; then
    conda_create "$llama" 'llama.cpp=*=cpu*'
fi
if [ -x "$llama/bin/llama-server" ]; then
    export FAMULUS_TEST_LLAMA_SERVER=$llama/bin/llama-server
fi

use_venv
# The name changes with the recipe, so a cached model is never stale.
recipe=$(cat tests/models/real/make_model.py tests/models/real/chat.jinja | cksum | cut -d' ' -f1)
export FAMULUS_TEST_GGUF=$FAMULUS_CI_CACHE/smollm2-$recipe.gguf
[ -f "$FAMULUS_TEST_GGUF" ] || python tests/models/real/make_model.py smollm2 "$FAMULUS_TEST_GGUF"
export FAMULUS_TEST_GRANITE=$FAMULUS_CI_CACHE/granite-350m-$recipe.gguf
[ -f "$FAMULUS_TEST_GRANITE" ] || python tests/models/real/make_model.py granite "$FAMULUS_TEST_GRANITE"

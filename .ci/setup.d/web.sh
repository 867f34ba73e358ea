# Real Chromium for tests/web, and a voice and a small Whisper for tests/media.
apt_install chromium espeak-ng

use_venv
recipe=$(cksum <tests/media/make_whisper.py | cut -d' ' -f1)
export FAMULUS_TEST_WHISPER=$FAMULUS_CI_CACHE/whisper-tiny-$recipe
[ -d "$FAMULUS_TEST_WHISPER" ] || python tests/media/make_whisper.py "$FAMULUS_TEST_WHISPER"

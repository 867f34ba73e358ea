# A real systemd for tests/gateway/test_service.py, which starts a user's instance of its own.
apt_install systemd util-linux mount

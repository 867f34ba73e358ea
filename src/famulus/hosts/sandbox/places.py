"""The places that the sandbox treats specially. Relative ones are under the user's home."""

import re

CREDENTIALS = """
    .ssh .gnupg .password-store .netrc .git-credentials .config/git/credentials .pgpass .my.cnf .pypirc .vault-token
    .cargo/credentials .cargo/credentials.toml .gem/credentials .cache/huggingface/token .Xauthority
    .local/share/keyrings .local/share/kwalletd Library/Keychains .config/op .1password .config/sops
    .aws .azure .config/gcloud .kube .oci .config/doctl .config/hcloud .config/rclone .s3cfg .boto .fly .terraform.d
    .config/gh .config/glab-cli .modal.toml .config/daytona .local/share/com.vercel.cli .config/.wrangler
    .docker .config/containers/auth.json .colima .lima .orbstack .rd/docker.sock
    .mozilla .config/mozilla .thunderbird .pki .config/google-chrome .config/chromium .config/BraveSoftware
    .config/microsoft-edge .config/vivaldi .config/opera snap/firefox snap/chromium .var/app Library/Safari
    Library/Cookies .famulus .hermes/.env .hermes/auth.json .openclaw/credentials .openclaw/openclaw.json
    .codex/auth.json .claude/.credentials.json .config/github-copilot
    /etc/shadow /etc/gshadow /etc/ssl/private /run/secrets /run/credentials
""".split()  # noqa: SIM905
CREDENTIALS += [
    f"Library/Application Support/{name}"
    for name in ("Google/Chrome", "Chromium", "Firefox", "BraveSoftware", "Microsoft Edge", "Arc", "com.vercel.cli")
]
CREDENTIALS += [f"/etc/ssh/ssh_host_{kind}_key" for kind in ("rsa", "ecdsa", "ed25519")]

SYSTEM = """
    /usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /nix /snap /sys /proc /dev /run/current-system
    /System/Library /Library /private/var/db /private/var/select
""".split()  # noqa: SIM905
"""All that anyone but the owner sees of the machine."""

SOCKETS = """
    /var/run/docker.sock /run/docker /run/containerd /run/podman /run/crio /run/k3s /run/libvirt /run/snapd.socket
    /var/lib/lxd /var/lib/incus /var/snap/lxd /run/user /run/dbus /run/systemd/private /run/screen /run/WSL
""".split()  # noqa: SIM905
"""Whoever can talk to these can have a command run outside the sandbox."""

TEMP_SOCKETS = ("ssh-", "tmux-", "tmate-", ".X11-unix", ".ICE-unix", "vscode-", "nvim", "emacs", "com.apple.launchd")
"""How the names of such sockets in /tmp begin."""

START_UP = """
    .profile .bashrc .bash_profile .bash_login .bash_logout .bash_aliases .bash_completion .bashrc.d .inputrc
    .zshenv .zprofile .zshrc .zlogin .zlogout .oh-my-zsh .config/zsh .config/fish .config/nushell .kshrc .cshrc
    .tcshrc .login .xprofile .xinitrc .xsession .xsessionrc .pam_environment .tmux.conf .gitconfig .config/git
    .config/autostart .config/systemd .config/environment.d .local/share/systemd .local/bin .cargo/env
    Library/LaunchAgents .npmrc .pip .config/pip .config/go/env .cargo/config .cargo/config.toml
""".split()  # noqa: SIM905
"""These run, unconfined, when the user logs in, opens a shell or calls git, or they name a registry to the proxy."""

RESOLVERS = ("/run/systemd/resolve/io.systemd.Resolve", "/run/nscd", "/run/avahi-daemon")
"""These would look up any name for a command that has no network, and a name can carry data."""

TOOLCHAINS = """
    .gitconfig .gitignore .gitignore_global .gitattributes .config/git .editorconfig .tool-versions .python-version
    .local/bin .local/lib .local/include .local/pipx .local/share/pipx .local/share/uv .local/share/virtualenvs
    .local/share/mise .local/share/fnm .local/share/pnpm .local/share/gem .local/share/fonts .fonts .config/mise
    .pyenv .virtualenvs .venv .venvs .conda .pixi .rye .pip .config/pip .config/uv .cache/ms-playwright
    .nvm .fnm .volta .npm-global .npmrc .nvmrc .bun .deno .cargo .rustup .config/go .goenv .gvm .rbenv .rvm .gem
    .sdkman .jdks .jenv .asdf .ghcup .cabal .stack .opam .elan .juliaup .julia .dotnet .swiftly .nix-profile
    .local/state/nix .linuxbrew .TinyTeX
""".split()  # noqa: SIM905
"""The dot-entries of the home that stay readable, with what is on the PATH."""

DOTENV = re.compile(r"/\.env(rc|\.(?!(example|sample|template|dist)$)[\w.-]+)?$", re.I)


def hidden_paths(user_home: str) -> list[str]:
    return [path if path.startswith("/") else f"{user_home.rstrip('/')}/{path}" for path in CREDENTIALS]

# shellcheck shell=sh
# Points programs started from a shell at headgate.
# Source it from ~/.profile, or copy it to /etc/profile.d/headgate.sh for every user.

if headgate_variables=$(headgate env 2>/dev/null); then
    eval "$headgate_variables"
else
    # The daemon may start after this login. Programs then use it without its CA.
    export http_proxy=http://127.0.0.1:6405 no_proxy=localhost,127.0.0.1,::1,.localhost,.local
    export https_proxy="$http_proxy" HTTP_PROXY="$http_proxy" HTTPS_PROXY="$http_proxy"
    export NO_PROXY="$no_proxy" NODE_USE_ENV_PROXY=1
fi
unset headgate_variables

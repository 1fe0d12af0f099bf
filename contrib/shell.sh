# shellcheck shell=sh
# Points programs started from a shell at headgate.
# Source it from ~/.profile, or copy it to /etc/profile.d/headgate.sh for every user.

# Programs disagree about the letter case, so both are set.
export http_proxy=http://127.0.0.1:6405
export https_proxy="$http_proxy" HTTP_PROXY="$http_proxy" HTTPS_PROXY="$http_proxy"
export no_proxy=localhost,127.0.0.1,::1,.localhost,.local
export NO_PROXY="$no_proxy"

# Node.js ignores the variables above without this, and before 22.21 and 24 also with it.
export NODE_USE_ENV_PROXY=1

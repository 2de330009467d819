#!/bin/sh
# Installs the Debian packages that are missing. Their services are neither started nor enabled at boot.
set -eu

missing=
for package in "$@"; do
    dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
        missing="$missing $package"
done
[ -n "$missing" ] || exit 0

policy=/usr/sbin/policy-rc.d
if [ -e "$policy" ]; then
    mv "$policy" "$policy.kept"
    trap 'mv "$policy.kept" "$policy"' EXIT
else
    trap 'rm "$policy"' EXIT
fi
printf '#!/bin/sh\nexit 101\n' >"$policy"
chmod +x "$policy"

apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends $missing
for package in $missing; do
    systemctl disable "$package" 2>/dev/null || true
done

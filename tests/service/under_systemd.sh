#!/bin/bash
# The life of the package in a booted container; scripts/test-package runs it there.
set -Eeuo pipefail
[[ $(systemd-detect-virt --container) == systemd-nspawn ]]
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND"; journalctl --no-pager -n 40' ERR

package=(/mnt/headgate_*.deb)
config=/etc/headgate/headgate.conf
proxy=http://127.0.0.1:6405
origin=http://origin.test:8000/hello

step() {
    echo "== $*"
}

eventually() {
    for _ in {1..200}; do
        "$@" && return
        sleep 0.1
    done
    return 1
}

fails() {
    ! "$@"
}

has() {
    [[ $("${@:2}" 2>&1) == *"$1"* ]]
}

main_pid() {
    systemctl show --property=MainPID --value headgate
}

is_proxied() {
    [[ $(curl --silent --max-time 20 --proxy "$proxy" "$@" "$origin") == hello ]]
}

configure() {
    printf '%s\n' "$@" >$config
}

drop_in() {
    mkdir -p /etc/systemd/system/headgate.service.d
    printf '%s\n' '[Service]' "$@" >/etc/systemd/system/headgate.service.d/test.conf
    systemctl daemon-reload
}

step "an origin, a user and an address beyond loopback"
systemctl start multi-user.target
echo "127.0.0.1 origin.test" >>/etc/hosts
mkdir /srv/www && echo hello >/srv/www/hello
systemd-run --quiet --unit=origin --property=StandardError=null \
    python3 -m http.server --bind 0.0.0.0 --directory /srv/www 8000
eventually curl --silent --output /dev/null $origin
useradd --create-home someone
ip address add 192.0.2.1 dev lo

step "the builds from a clone and from the tarball"
for program in /mnt/from-{clone,tarball}/bin/headgate; do
    has "Via:" runuser -u someone -- "$program" run -- curl --silent --include $origin
done

step "install"
dpkg --install "${package[@]}"
systemctl is-active headgate.socket headgate.service
is_proxied
is_proxied --proxytunnel
proxy='http://[::1]:6405' is_proxied
fails grep -rqs :6405 /etc --exclude-dir=headgate

step "the sandbox is on"
status=/proc/$(main_pid)/status
grep -qP "^Uid:\t$(id -u headgate)\t" "$status"
grep -qP '^Seccomp:\t2' "$status"
grep -qP '^CapBnd:\t0+$' "$status"
has "Read-only" nsenter --mount --target "$(main_pid)" touch /etc/written
systemd-analyze security --threshold=15 headgate.service | tail -n 1
eventually has "0 running, 0 queued" systemctl status headgate

step "names are looked up in DNS too"
echo "nameserver 127.0.0.1" >/etc/resolv.conf
systemd-run --quiet dnsmasq --keep-in-foreground --no-resolv --address=/dns.test/127.0.0.1
origin=http://dns.test:8000/hello eventually is_proxied

step "the control socket is for root and the group"
has origin.test headgate status
has "permission denied" runuser -u someone -- headgate pause
usermod -aG headgate someone
runuser -u someone -- headgate limit 9
has '"max_requests":9' headgate status --json

step "reload, the access log and the journal"
configure 'max_requests = 7;' 'access_log = "/var/log/headgate/access.log";'
systemctl reload headgate
has '"max_requests":7' headgate status --json
is_proxied
eventually grep -q origin.test /var/log/headgate/access.log
logrotate --force /etc/logrotate.d/headgate
zgrep -q origin.test /var/log/headgate/access.log.1.gz
echo 'max_reqests = 1;' >>$config
fails systemctl reload headgate
eventually has "reload failed" journalctl --unit=headgate --priority=err
has '"max_requests":7' headgate status --json

step "this machine's own addresses are known inside the sandbox"
configure 'listen = "192.0.2.1:6406";' 'access = { clients = "192.0.2.0/24"; };'
systemctl reload headgate
has "403" curl --silent --include --interface 192.0.2.1 --proxy 192.0.2.1:6406 \
    http://192.0.2.1:8000/hello
origin=http://192.0.2.1:8000/hello is_proxied

step "another service, pointed at it by the snippet"
mkdir /etc/systemd/system/client.service.d
cp /usr/share/doc/headgate/contrib/systemd-service.conf /etc/systemd/system/client.service.d/
printf '[Service]\nType=oneshot\nExecStart=curl -sSi -o /run/answer %s\n' $origin \
    >/etc/systemd/system/client.service
systemctl start client
grep -qi '^Via:' /run/answer

step "no request fails during ten restarts and an upgrade, which keeps the configuration"
configure 'max_requests = 7;'
(while [[ ! -e /run/enough ]]; do is_proxied; done) &
client=$!
for _ in {1..10}; do systemctl restart headgate; done
dpkg-deb --raw-extract "${package[@]}" /tmp/newer
sed -i '/^Version:/s/$/+1/' /tmp/newer/DEBIAN/control
dpkg-deb --build /tmp/newer /tmp/newer.deb
before=$(main_pid)
dpkg --install /tmp/newer.deb
touch /run/enough
wait $client
[[ $(main_pid) != "$before" ]]
has '"max_requests":7' headgate status --json

step "inspection, with a CA that anyone can trust and only the service can use"
openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=origin.test \
    -addext subjectAltName=DNS:origin.test -keyout /srv/key.pem -out /srv/origin.pem 2>/dev/null
systemd-run --quiet --working-directory=/srv/www \
    openssl s_server -WWW -accept 8443 -key /srv/key.pem -cert /srv/origin.pem
configure 'upstream = { ca_file = "/srv/origin.pem"; };' \
    'hosts = ( { match = "origin.test"; inspect = true; } );'
systemctl reload headgate
runuser -u someone -- headgate ca >/run/ca.pem
origin=https://origin.test:8443/hello eventually is_proxied --cacert /run/ca.pem
grep -rq "PRIVATE KEY" /var/lib/headgate
fails runuser -u someone -- grep -rqs "PRIVATE KEY" /var/lib/headgate

step "env, for a user who may not steer the daemon"
useradd --create-home outsider
# shellcheck disable=SC2016
after_env=(runuser -u outsider -- sh -ec 'eval "$(headgate env)"; exec "$@"' sh)
has hello "${after_env[@]}" curl --silent https://origin.test:8443/hello
bundle=$("${after_env[@]}" printenv SSL_CERT_FILE)
[[ $bundle == /var/lib/headgate/* ]]
cp /srv/origin.pem /usr/local/share/ca-certificates/origin.crt
update-ca-certificates
eventually grep -qF "$(sed -n 2p /srv/origin.pem)" "$bundle"

step "Redis over its Unix socket, as the manual says"
printf 'unixsocket /run/redis/redis.sock\nunixsocketperm 770\n' >>/etc/redis/redis.conf
systemctl restart redis-server
drop_in SupplementaryGroups=redis
configure 'fleet = { url = "unix:///run/redis/redis.sock"; };' \
    'hosts = ( { match = "origin.test"; shared = true; } );'
systemctl restart headgate
eventually has '"connected"' headgate status --json
is_proxied
has origin.test redis-cli keys 'headgate:*'

step "it exits when idle, and the next client starts it"
configure 'exit_on_idle = 0.5;'
systemctl restart headgate
for _ in 1 2; do
    eventually has inactive systemctl is-active headgate
    is_proxied
done
eventually has inactive systemctl is-active headgate
has "Via:" "${after_env[@]}" curl --silent --include $origin

step "the watchdog replaces a daemon that hangs"
configure ''
drop_in WatchdogSec=2 LimitCORE=0
systemctl restart headgate
before=$(main_pid)
sleep 5
[[ $(main_pid) == "$before" ]]
kill -STOP "$before"
is_proxied
has "Watchdog timeout" journalctl --unit=headgate
rm -r /etc/systemd/system/headgate.service.d
systemctl daemon-reload

step "the port moves, as the manual says"
mkdir /etc/systemd/system/headgate.socket.d
printf '[Socket]\nListenStream=\nListenStream=127.0.0.1:6500\n' \
    >/etc/systemd/system/headgate.socket.d/override.conf
systemctl daemon-reload
systemctl restart headgate.socket
proxy=http://127.0.0.1:6500 is_proxied
fails is_proxied
rm -r /etc/systemd/system/headgate.socket.d
systemctl daemon-reload

step "the user units"
systemctl stop headgate.socket
fails is_proxied
loginctl enable-linger someone
as_someone=(runuser -u someone -- env "XDG_RUNTIME_DIR=/run/user/$(id -u someone)")
eventually has running "${as_someone[@]}" systemctl --user is-system-running
fails is_proxied
"${as_someone[@]}" systemctl --user enable --now headgate
is_proxied
"${as_someone[@]}" systemctl --user reload headgate
has origin.test "${as_someone[@]}" headgate status
"${as_someone[@]}" systemctl --user disable --now headgate.service headgate.socket

step "purge"
systemctl start headgate
dpkg --purge headgate
fails is_proxied
[[ -z $(find /etc /run /usr /var/lib /var/log -name 'headgate*' -not -path '/run/user/*') ]]

step "passed"

#!/bin/sh
# The Debian package's postinst, prerm and postrm. They never start or enable the service.
# A running `watch` starts its children from the installed files, so it must not outlive them.
set -eu
unit=ckpttrace-watch.service
if [ -n "${DPKG_ROOT-}" ] || [ ! -d /run/systemd/system ]; then exit 0; fi

case $DPKG_MAINTSCRIPT_NAME.$1 in
postinst.configure)
	systemctl daemon-reload || true
	if systemctl --quiet is-active $unit; then deb-systemd-invoke restart $unit || true; fi
	;;
prerm.remove)
	deb-systemd-invoke stop $unit || true
	systemctl --quiet disable $unit || true
	;;
postrm.remove)
	systemctl daemon-reload || true
	;;
esac

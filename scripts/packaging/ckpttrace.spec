# rpm.sh gives the version, the release and the folder that holds the files.
# The files are packed as they are, in a form that the rpm of RHEL 8 reads.
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio
%global _binary_filedigest_algorithm 8
%global unit ckpttrace-watch.service

Name: ckpttrace
Version: %{ckpttrace_version}
Release: %{ckpttrace_release}
Summary: Trace PostgreSQL checkpoints down to the device
License: GPL-2.0-only OR BSD-2-Clause
# The bundled libraries are private: they must not satisfy another package's needs.
AutoReqProv: no
Requires: libc.so.6(GLIBC_2.28)(64bit)

%description
ckpttrace follows each checkpoint of a running, unpatched server with eBPF,
through the system calls, the page cache and the block layer. It measures how
sequential the writes were, and names the cause of a stall.

%install
cp -al '%{ckpttrace_files}/usr' '%{buildroot}'

# As in the Debian package, the service is never started or enabled, and does not outlive its files.
%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then systemctl --quiet disable --now %{unit} || :; fi

%postun
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || :
	if [ "$1" != 0 ]; then systemctl try-restart %{unit} || :; fi
fi

%files
/usr/bin/ckpttrace*
/usr/lib/ckpttrace
/usr/lib/systemd/system/%{unit}
/usr/share/bash-completion/completions/ckpttrace
/usr/share/doc/ckpttrace
/usr/share/man/man1/ckpttrace*
/usr/share/zsh/site-functions/_ckpttrace

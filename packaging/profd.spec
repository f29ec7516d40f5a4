# Built from the archive of make dist: rpmbuild -tb build/profd-VERSION.tar.gz
%{!?_unitdir:%global _unitdir /usr/lib/systemd/system}
%{!?_sysusersdir:%global _sysusersdir /usr/lib/sysusers.d}
%global settings PREFIX=%{_prefix} SBINDIR=%{_sbindir} LIBEXECDIR=%{_libexecdir}/profd SYSCONFDIR=%{_sysconfdir} \\\
    UNITDIR=%{_unitdir} SYSUSERSDIR=%{_sysusersdir} CPPFLAGS='-idirafter compat'

Name:           profd
Version:        0.1.0
Release:        1%{?dist}
Summary:        Always-on profiler for CPU time, wakeups, power and GPUs
License:        MIT
Source0:        profd-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64

BuildRequires:  gcc make clang bpftool protobuf-c-compiler python3 systemd-rpm-macros
BuildRequires:  libbpf-devel systemd-devel sqlite-devel protobuf-c-devel elfutils-devel binutils-devel libseccomp-devel
BuildRequires:  xxhash-devel inih-devel pcre2-devel zlib-devel xz-devel jansson-devel libmicrohttpd-devel libcurl-devel
BuildRequires:  libzstd-devel libpfm-devel zydis-devel libbabeltrace2-devel yajl-devel libicu-devel libunistring-devel
# It is loaded with dlopen.
Requires:       libicu
Requires(post): systemd
Recommends:     ca-certificates libpfm

%description
The daemon profd watches a machine with eBPF, and keeps a history of what ran,
waited and woke the CPUs, with whole and named stacks. The client profctl
queries it, records single programs, and imports other profilers' files.

%prep
%autosetup
# Debian keeps demangle.h in libiberty/, and others do not.
mkdir compat && ln -s %{_includedir} compat/libiberty

%build
%make_build %{settings}

%install
%make_install %{settings}

%post
systemd-sysusers %{_sysusersdir}/profd.conf
# An edited config keeps its mode in an upgrade, and may hold a password.
chmod o= %{_sysconfdir}/profd/profd.conf || :
%systemd_post profd.socket profd.service

%preun
%systemd_preun profd.socket profd.service

%postun
%systemd_postun_with_restart profd.service

%files
%license LICENSE
%doc %{_datadir}/doc/profd
%dir %{_sysconfdir}/profd
%config(noreplace) %attr(0600,root,root) %{_sysconfdir}/profd/profd.conf
%{_bindir}/profctl
%{_sbindir}/profd
%{_libexecdir}/profd
%{_includedir}/profd.h
%{_unitdir}/profd.service
%{_unitdir}/profd.socket
%{_sysusersdir}/profd.conf
%{_mandir}/man1/profctl.1*
%{_mandir}/man8/profd.8*
%{_datadir}/bash-completion/completions/prof*
%{_datadir}/zsh/site-functions/_prof*
%{_datadir}/fish/vendor_completions.d/prof*.fish

%changelog
* Tue Dec 29 2026 Profd maintainers <maintainers@users.noreply.profd.example> - 0.1.0-1
- First release.

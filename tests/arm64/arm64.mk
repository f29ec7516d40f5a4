# Cross-builds for arm64, and tests that in a guest. Included by the Makefile.

ARM64 := build/arm64
ARM64_ROOT ?= $(or $(GUEST_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/profd-guest)/arm64
ARM64_PACKAGES := libc6-dev libbpf-dev libsystemd-dev libsqlite3-dev libprotobuf-c-dev libelf-dev libdw-dev libiberty-dev \
	libseccomp-dev libxxhash-dev libinih-dev libpcre2-dev zlib1g-dev liblzma-dev libjansson-dev libmicrohttpd-dev \
	libcurl4-openssl-dev libzstd-dev libpfm4-dev libzydis-dev libbabeltrace2-dev libyajl-dev libcmocka-dev \
	libicu-dev libunistring-dev linux-image-arm64 busybox-static bash coreutils grep sed util-linux mount python3 openjdk-17-jre-headless \
	perl php-cli ruby
ARM64_CC := aarch64-linux-gnu-gcc --sysroot=$(ARM64_ROOT)

.PHONY: arm64 check-arm64

arm64:
	@packaging/install-packages.sh build arm64
	@tests/arm64/root.sh $(ARM64_ROOT) $(ARM64_PACKAGES)
	@$(SUBMAKE) $(or $(ARM64_GOALS),all) BUILD=$(ARM64) GENERATED=$(ARM64)/generated CC='$(ARM64_CC)'

check-arm64:
	@packaging/install-packages.sh check
	@$(SUBMAKE) arm64 ARM64_GOALS='all $(patsubst tests/unit/%.c,$(ARM64)/tests/%,$(UNIT_SOURCES))'
	GUEST_TIMEOUT=1800 GUEST_ARM64=$(ARM64_ROOT) $(PYTEST) tests/arm64

#!/bin/bash
# Fetch, verify, patch, build and cache PostgreSQL with the series in patches/.
set -euo pipefail
shopt -s nullglob inherit_errexit
export LC_ALL=C

usage() {
    cat <<'EOF'
usage: build-postgres.sh [OPTION...] [MAJOR]

Build PostgreSQL MAJOR (default 15) with ckpttrace's patches, unless it is
cached already, and print its bin directory.

  --source PATH  build a copy of this source tree or tarball, not Debian's source;
                 MAJOR then picks the patch series and defaults to the source's own
  --check        compile even if cached, then run "make check" with checkpoint_sort
                 on and off
  --cached       never build: print the directory, or exit with status 3
  --jobs N       parallel compiler runs (default: one per CPU)

CKPTTRACE_CACHE replaces /var/cache/ckpttrace (root) or ~/.cache/ckpttrace.
EOF
}

# Optimised as distributions do, without the parts that no checkpoint touches.
CONFIGURE=(--enable-dtrace --disable-rpath --without-icu --without-readline --without-zlib CFLAGS=-O2)
CONTRIB=(amcheck pg_buffercache pg_prewarm)
KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg
# Each Debian release carries one major version, so others come from its neighbours.
OTHER_SUITES=(unstable testing stable oldstable oldoldstable)

say() { printf 'build-postgres: %s\n' "$*" >&2; }

die() { # MESSAGE HINT [STATUS]
    printf 'build-postgres: error: %s\nhint: %s\n' "$1" "$2" >&2
    exit "${3:-1}"
}

die_with_log() { # MESSAGE
    tail -n 15 "$log" >&2
    die "$1" "the whole output is in $log"
}

parse_arguments() {
    major='' source='' check=false cached_only=false jobs=$(nproc)
    while (($#)); do
        case $1 in
        --source | --jobs)
            [[ -n ${2:-} ]] || die "$1 needs a value" "see --help" 2
            if [[ $1 == --source ]]; then source=$2; else jobs=$2; fi
            shift
            ;;
        --check) check=true ;;
        --cached) cached_only=true ;;
        -h | --help) usage && exit ;;
        *)
            [[ $1 =~ ^[0-9]+$ && -z $major ]] || die "unexpected argument: $1" "see --help" 2
            major=$1
            ;;
        esac
        shift
    done
    [[ $jobs =~ ^[1-9][0-9]*$ ]] || die "--jobs takes a positive number, not $jobs" "see --help" 2
    if $check && $cached_only; then die "--check has to build, and --cached forbids it" "give one of them" 2; fi
}

version_in_configure() { sed -n "s/^PACKAGE_VERSION='\([0-9][0-9A-Za-z.]*\)'\$/\1/p"; }

# The user's files, NUL-separated. In a git checkout that leaves out build products.
source_files() (
    cd "$source"
    if [[ -e .git ]]; then
        git ls-files -z --cached --others --exclude-standard
    else
        find . ! -type d -printf '%P\0'
    fi | sort -zu | while IFS= read -rd '' file; do
        if [[ -f $file ]]; then printf '%s\0' "$file"; fi
    done
)

# Sets source_hash, and major unless the user chose a series.
inspect_source() {
    local version=''
    [[ -r $source ]] || die "cannot read $source" "--source takes a PostgreSQL source tree or tarball"
    source=$(realpath -- "$source")
    if [[ -f $source ]]; then
        version=$(tar -xOf "$source" --wildcards --no-wildcards-match-slash '*/configure' 2>/dev/null |
            version_in_configure) || true
    elif [[ -f $source/configure && -d $source/src/backend ]]; then
        version=$(version_in_configure <"$source/configure")
    fi
    [[ -n $version ]] || die "$source is not PostgreSQL's source" \
        "name a release tarball, or the directory that holds configure and src/"
    major=${major:-${version%%[!0-9]*}}
    if [[ -f $source ]]; then
        source_hash=$(sha256sum <"$source")
        return
    fi
    # Its objects would be stale, and its generated links lead back into the original.
    [[ -e $source/.git || ! -e $source/config.status ]] ||
        die "$source holds an earlier build" "run 'make distclean' there, or name a clean tree or a git checkout"
    source_hash=$(cd "$source" && source_files | xargs -0 sha256sum -- | sha256sum) ||
        die "cannot read the files of $source" "see the message above"
}

choose_series() {
    local root known
    root=$(dirname "$(realpath -- "${BASH_SOURCE[0]}")")/../patches
    series=("$root/$major"/*.patch)
    ((${#series[@]} == 0)) || return 0
    known=("$root"/[0-9]*)
    die "there is no patch series for PostgreSQL $major" \
        "choose one of: ${known[*]##*/}; with --source, that series is tried on your tree" 2
}

# The key leaves out Debian's minor release, so that a cache hit needs no network.
choose_entry() {
    local key
    if [[ -n ${CKPTTRACE_CACHE:-} ]]; then
        cache=$CKPTTRACE_CACHE
    elif ((EUID == 0)); then
        cache=/var/cache/ckpttrace
    else
        cache=${XDG_CACHE_HOME:-$HOME/.cache}/ckpttrace
    fi
    cache=$(realpath -m -- "$cache")/postgresql
    key=$({ cat "${series[@]}" && echo "${CONFIGURE[*]} ${CONTRIB[*]} $(uname -m) $source_hash"; } | sha256sum)
    name=$major-${key:0:12}
    entry=$cache/$name work=$cache/.$name.work log=$cache/$name.log
}

require_tools() {
    local tool missing=()
    for tool in gcc make patch bison flex perl dtrace bzip2 flock; do
        command -v "$tool" >/dev/null || missing+=("$tool")
    done
    ((${#missing[@]} == 0)) || die "building PostgreSQL needs: ${missing[*]}" \
        "on Debian: apt-get install build-essential bison flex systemtap-sdt-dev"
}

usable_entry() { [[ -x $entry/bin/postgres ]] && ! $check; }

# Returns with the lock held, or as soon as its holder has published the build.
wait_for_turn() {
    [[ $cache =~ ^[[:alnum:]/._+-]+$ ]] || die "PostgreSQL's makefiles cannot work in $cache" \
        "set CKPTTRACE_CACHE to a path without blanks or special characters"
    { mkdir -p "$cache" && [[ -w $cache ]]; } 2>/dev/null ||
        die "cannot write to $cache" "set CKPTTRACE_CACHE to a directory of your own"
    exec 9>>"$cache/.$name.lock"
    flock -n 9 && return
    say "waiting for another build of PostgreSQL $major (its log: $log)"
    until flock -w 1 9 || usable_entry; do :; done
}

objects_so_far() { echo ", $(find "$tree" -name '*.o' 2>/dev/null | wc -l) of about 1,300 files"; }

# Runs a command in a process group of its own, which clean_up can end as a whole.
# Twice a minute it shows the time taken, and what the function named by $progress says.
run() {
    local status=0 began=$SECONDS next=30
    set -m
    nice -n 15 "$@" </dev/null >>"$log" 2>&1 &
    child=$!
    set +m
    while kill -0 "$child" 2>/dev/null; do
        sleep 0.2
        if ((SECONDS - began >= next)); then
            say "  $next s$("$progress")"
            next=$((next + 30))
        fi
    done
    wait "$child" || status=$?
    child=''
    return "$status"
}

clean_up() {
    if [[ -n $child ]]; then
        kill -- "-$child" 2>/dev/null || true
        wait "$child" 2>/dev/null || true
    fi
    # Compilers and test servers may need a moment to let go of their files.
    rm -rf "$work" 2>/dev/null || { sleep 2 && rm -rf "$work"; }
}

# "URI SUITE" for each of this machine's sources that may be Debian's own archive.
own_suites() {
    local codename
    codename=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    # shellcheck disable=SC2016 # apt expands these
    apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' 'Identifier: Packages' 'Component: main' |
        grep -E " ($codename|(old)*stable|testing|unstable|sid)(-updates|-security)?\$" | sort -u
}

# Reads "URI SUITE" lines and downloads the newest release that one of them serves. apt checks the
# index's signature against Debian's keyring, and the tarball's SHA-256 against the index.
download_from() {
    local uri suite version apt=(-c "$work/apt/apt.conf")
    while read -r uri suite; do
        echo "deb-src [signed-by=$KEYRING] $uri $suite main"
    done >"$work/apt/sources.list"
    run apt-get "${apt[@]}" update || true # one dead suite must not hide the others
    for version in $(apt-cache "${apt[@]}" showsrc --only-source "postgresql-$major" 2>>"$log" |
        sed -n 's/^Version: //p' | sort -Vru); do
        if run env -C "$work/apt" apt-get "${apt[@]}" source --only-source --download-only --tar-only \
            "postgresql-$major=$version"; then
            origin="Debian source package postgresql-$major $version"
            return 0
        fi
        say "could not download $version; looking for another release"
        rm -f "$work"/apt/*.tar.*
    done
    return 1
}

fetch_from_debian() {
    local own archive suite hint="download a release of PostgreSQL $major and pass it with --source"
    { [[ -r $KEYRING ]] && own=$(own_suites); } 2>/dev/null ||
        die "this machine has no Debian apt sources to fetch PostgreSQL from" "$hint"
    mkdir -p "$work"/apt/{lists/partial,cache/archives/partial,none}
    # The machine's proxy settings apply. Its update hooks act on the system's state, so they do not.
    cat >"$work/apt/apt.conf" <<EOF
Dir::Etc::SourceList "$work/apt/sources.list";
Dir::Etc::SourceParts "$work/apt/none";
Dir::State::Lists "$work/apt/lists";
Dir::Cache "$work/apt/cache";
APT::Get::AllowUnauthenticated "false";
Acquire::AllowInsecureRepositories "false";
#clear APT::Default-Release;
#clear APT::Update;
EOF
    download_from <<<"$own" && return
    for suite in "${OTHER_SUITES[@]}"; do
        archive=$(awk -v suite="$suite" '$2 !~ /-/ { print $1, suite }' <<<"$own" | sort -u)
        [[ -n $archive ]] && download_from <<<"$archive" && return
    done
    die "no Debian suite served the source of PostgreSQL $major (apt's output: $log)" "$hint"
}

unpack() {
    local tarball=$source
    mkdir "$tree"
    origin=$source
    if [[ -d $source ]]; then
        say "copying $source"
        source_files | tar -C "$source" --null --verbatim-files-from -T - -ch | tar -C "$tree" -x --no-same-owner
        chmod -R u+w "$tree"
        return
    fi
    if [[ -z $source ]]; then
        say "fetching Debian's source package of PostgreSQL $major"
        fetch_from_debian
        tarball=$(echo "$work"/apt/*.orig.tar.*)
    fi
    origin+=", SHA-256 $(sha256sum <"$tarball" | cut -d' ' -f1)"
    run tar -C "$tree" -xf "$tarball" --strip-components=1 --no-same-owner --no-same-permissions ||
        die_with_log "cannot unpack $tarball"
}

apply_series() {
    local file
    if grep -qs checkpoint_sort "$tree/src/include/storage/bufmgr.h" &&
        grep -qs restartpoint__start "$tree/src/backend/utils/probes.d"; then
        say "the source has the patches already"
        return
    fi
    for file in "${series[@]}"; do
        patch -d "$tree" -p1 --forward --batch --fuzz=1 --no-backup-if-mismatch <"$file" >>"$log" 2>&1 ||
            die_with_log "${file##*/} does not apply to PostgreSQL $version"
    done
}

compile() {
    local module
    say "configuring PostgreSQL $version"
    run "${bare[@]}" env -C "$tree" ./configure "${CONFIGURE[@]}" || die_with_log "configure failed"
    say "compiling with $jobs jobs; this takes a few minutes, once"
    progress=objects_so_far run "${bare[@]}" make -C "$tree" -j "$jobs" || die_with_log "the build failed"
    run "${bare[@]}" make -C "$tree" -j "$jobs" install DESTDIR="$work/stage" || die_with_log "make install failed"
    for module in "${CONTRIB[@]}"; do
        run "${bare[@]}" make -C "$tree/contrib/$module" -j "$jobs" install DESTDIR="$work/stage" ||
            die_with_log "building $module failed"
    done
}

# One rename makes the entry appear, so an entry that exists is complete.
publish() {
    local staged=$work/stage/usr/local/pgsql
    [[ ! -x $entry/bin/postgres ]] || return 0 # servers may be running from it
    run "$staged/bin/postgres" --version || die_with_log "the new server does not run"
    {
        echo "PostgreSQL $version"
        echo "source: $origin"
        echo "configure: ${CONFIGURE[*]}"
        echo "compiler: $(gcc --version | sed -n 1p)"
        printf 'patch: %s\n' "${series[@]##*/}"
    } >"$staged/BUILD"
    chmod -R a+rX,go-w "$staged"
    find "$staged" \( -type f -o -type d \) -exec sync {} +
    rm -rf "$entry"
    mv -T "$staged" "$entry"
    say "cached PostgreSQL $version in $entry after $SECONDS s"
}

regression_tests() {
    local setting as_user=() results=$tree/src/test/regress
    if ((EUID == 0)); then # the server refuses to run as root
        chown -R nobody "$tree"
        as_user=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups env "HOME=$tree")
    fi
    for setting in on off; do
        say "make check with checkpoint_sort = $setting"
        # So little WAL keeps checkpoints running throughout the tests.
        printf '%s\n' "checkpoint_sort = $setting" 'min_wal_size = 32MB' 'max_wal_size = 32MB' \
            'log_checkpoints = on' >"$work/check.conf"
        if ! run "${bare[@]}" "${as_user[@]}" make -C "$tree" check TEMP_CONFIG="$work/check.conf"; then
            "${as_user[@]}" cat "$results/regression.diffs" >>"$log" 2>/dev/null || true
            die_with_log "make check failed with checkpoint_sort = $setting"
        fi
        say "  $(grep -o 'All [0-9]* tests passed' "$log" | tail -n 1)," \
            "during $(grep -c 'checkpoint complete' "$results/log/postmaster.log") checkpoints"
    done
}

build() {
    trap clean_up EXIT
    trap 'exit 130' INT
    trap 'exit 143' TERM HUP
    # The lock is ours, so whatever is here was left by a build that was killed.
    rm -rf "$work"
    mkdir "$work"
    cd "$work"
    : >"$log"
    tree=$work/source
    # The caller's variables are not in the key, so they must not shape the build: make reads them all.
    # With LD_RUN_PATH programs find libpq relative to themselves, so the entry can be moved or copied.
    # shellcheck disable=SC2016
    bare=(env -i "PATH=$PATH" LC_ALL=C "TMPDIR=${TMPDIR:-/tmp}" 'LD_RUN_PATH=$ORIGIN/../lib')
    unpack
    version=$(version_in_configure <"$tree/configure")
    apply_series
    compile
    publish
    if $check; then regression_tests; fi
}

main() {
    umask 022
    parse_arguments "$@"
    source_hash=debian progress=true child=''
    if [[ -n $source ]]; then inspect_source; fi
    major=${major:-15}
    choose_series
    choose_entry
    if ! usable_entry; then
        if $cached_only; then exit 3; fi
        require_tools
        wait_for_turn
        usable_entry || build
    fi
    echo "$entry/bin"
}

main "$@"

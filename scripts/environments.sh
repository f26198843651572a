# shellcheck shell=bash
# Sourced: names the cache, and creates conda environments.

# Root runs its servers as another user, who must be able to read their programs.
if [[ $EUID == 0 ]]; then
    : "${PGDISK_CACHE:=/var/cache/pgdisk}"
    umask 022
else
    : "${PGDISK_CACHE:=${XDG_CACHE_HOME:-$HOME/.cache}/pgdisk}"
fi
export PGDISK_CACHE

MICROMAMBA_VERSION=2.9.0-0
: "${MICROMAMBA_RELEASES:=https://github.com/mamba-org/micromamba-releases/releases/download}"

download_micromamba() {
    local program=$1 platform checksum
    case $(uname -sm) in
    "Linux x86_64") platform=linux-64 checksum=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3 ;;
    *)
        echo "pgdisk: install micromamba, mamba or conda, and run this again" >&2
        return 1
        ;;
    esac
    curl --fail --location --silent --show-error --create-dirs --output "$program.partial" \
        "$MICROMAMBA_RELEASES/$MICROMAMBA_VERSION/micromamba-$platform"
    sha256sum --check --quiet <<<"$checksum  $program.partial"
    chmod +x "$program.partial"
    mv "$program.partial" "$program"
}

run_conda() {
    local program
    if ! program=$(type -P micromamba || type -P mamba || type -P conda); then
        program=$PGDISK_CACHE/micromamba-$MICROMAMBA_VERSION/micromamba
        [[ -x $program ]] || download_micromamba "$program"
    fi
    CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$program" "$@"
}

# Makes the folder $1 match the environment file $2. A copy inside the folder marks a finished run.
# conda works from another, since it writes temporary files beside the one that it is given.
ensure_environment() {
    local prefix=$1 wanted action=create
    wanted=$(<"$2")
    mkdir -p "$(dirname "$prefix")"
    {
        flock 9
        if ! cmp --silent - "$prefix/environment.yml" <<<"$wanted"; then
            [[ -d $prefix/conda-meta ]] && action=update
            echo "pgdisk: installing packages in $prefix"
            echo "$wanted" >"$prefix.yml"
            PIP_ROOT_USER_ACTION=ignore \
                run_conda env "$action" --quiet --prefix "$prefix" --file "$prefix.yml"
            mv "$prefix.yml" "$prefix/environment.yml"
        fi
    } >&2 9>"$prefix.lock"
}

# Makes the folder $1 an environment of the packages that follow.
ensure_packages() {
    ensure_environment "$1" <(
        printf 'channels: [conda-forge]\ndependencies:\n'
        printf '  - %s\n' "${@:2}"
    )
}

# shellcheck shell=bash
# Sourced by the test and benchmark commands: puts programs from conda-forge on PATH.

KUBERNETES_PROGRAMS=(etcd kube-apiserver kube-scheduler kube-controller-manager kubectl)
KUBERNETES_PACKAGES=(kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16)

have() {
  local program
  for program in "$@"; do command -v "$program" >/dev/null || return 1; done
}

# install_from_conda NAME PACKAGE...: once, into a cache folder of that name. Fails without an installer.
install_from_conda() {
  local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/kwok-sim/$1 installer
  shift
  if [[ $(cat "$prefix/packages" 2>/dev/null) != "$*" ]]; then
    installer=$(command -v micromamba || command -v mamba || command -v conda) || return 1
    echo "installing $* into $prefix" >&2
    rm -rf "$prefix"
    "$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2 || return 1
    echo "$*" >"$prefix/packages"
  fi
  PATH=$prefix/bin:$PATH
}

find_kubernetes() {
  PATH=${KUBEBUILDER_ASSETS:+$KUBEBUILDER_ASSETS:}$PATH
  have "${KUBERNETES_PROGRAMS[@]}" || install_from_conda kubernetes "${KUBERNETES_PACKAGES[@]}"
}

find_helm() {
  have helm || install_from_conda helm kubernetes-helm=4.1.3
}

# Prometheus' own parser checks an export. The Python that comes with it must not replace the machine's.
find_prometheus_parser() {
  export PROMETHEUS_PYTHON=python3
  python3 -c 'import prometheus_client' 2>/dev/null ||
    PROMETHEUS_PYTHON=$(install_from_conda prometheus-client prometheus_client=0.26.0 && command -v python3)
}

# Go builds only the test clients in tests/go, which need no C.
find_go() {
  export CGO_ENABLED=0
  have go gofmt || install_from_conda go go-nocgo=1.26.3
}

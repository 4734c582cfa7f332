#!/bin/sh
# Make FOLDER, with a cluster's key, its certificate and the Dask configuration that uses them.
# SEEN_AS is the folder's path on the cluster's hosts, if that differs. Whoever can read the key
# can run code on the cluster.
set -eu
if [ $# -lt 1 ] || [ $# -gt 2 ]; then
    echo "usage: $0 FOLDER [SEEN_AS]" >&2
    exit 2
fi

umask 077
mkdir -- "$1"  # fails if it exists: a running cluster's key is never overwritten
cd -- "$1"
seen_as=$(printf %s "${2:-$PWD}" | sed "s/'/''/g")

# The certificate is its own authority, so nobody without this key is trusted.
openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out key.pem
openssl req -x509 -key key.pem -subj /CN=survey-scorer -days 1095 -out certificate.pem

cat > dask.yaml <<EOF
distributed:
  comm:
    require-encryption: true
    tls:
      ca-file: '$seen_as/certificate.pem'
      scheduler: &identity
        cert: '$seen_as/certificate.pem'
        key: '$seen_as/key.pem'
      worker: *identity
      client: *identity
  scheduler:
    allowed-failures: 0  # the run itself finds out which file kills a worker
    http: {routes: []}  # Dask always starts an HTTP server, which asks for no certificate
  worker:
    http: {routes: []}
    # A worker holds nothing that it could spill, so once paused it would wait for ever.
    memory: {target: false, spill: false, pause: false}
EOF

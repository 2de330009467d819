# The executors against a real Ray and a real one-node Slurm. It needs root, on Debian or Ubuntu.

.PHONY: test-cluster

SLURM_PACKAGES := slurmctld slurmd slurm-client munge iproute2
# Slurm resolves no IPv4 address while 127.0.0.1 is the only one, so loopback gets a second.
ONLY_LOOPBACK := ip link set lo up && ip address add 127.0.0.2/8 dev lo && hostname localhost

# The namespaces leave the daemons no network but loopback, and end them all when pytest ends.
test-cluster: install
	.venv/bin/python -c 'import ray' 2>/dev/null || .venv/bin/pip install --quiet --constraint constraints.txt 'ray>=2.30'
	sh tests/cluster/install_without_starting.sh $(SLURM_PACKAGES)
	unshare --net --uts --pid --fork --kill-child --mount-proc sh -c \
	    '$(ONLY_LOOPBACK) && GNNKIT_TEST_CLUSTER=1 .venv/bin/pytest tests/cluster $(PYTEST_ARGS); exit $$?'

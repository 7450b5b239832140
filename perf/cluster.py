"""One worker against two, and the bytes that a shuffle sends between four nodes on loopback."""

import sys
from pathlib import Path

import harness
import psutil

import msq

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from ray_nodes import ray_nodes


def statements(scale):
    tables = harness.tpch(scale)
    lineitem, orders = (
        harness.parquet(tables / f"{name}.parquet") for name in ("lineitem", "orders")
    )
    into = "REPLACE INTO t OVERWRITE ALL SELECT CAST(l_shipdate AS TIMESTAMP) AS __time"
    return {
        "clustered load": f"""{into}, * FROM {lineitem}
            PARTITIONED BY YEAR CLUSTERED BY l_shipmode, l_partkey""",
        "shuffle join and load": f"""SET sqlJoinAlgorithm = 'sortMerge';
            {into}, l_partkey, l_quantity, l_extendedprice, l_shipmode, o_custkey, o_clerk
            FROM {lineitem} JOIN {orders} ON l_orderkey = o_orderkey
            PARTITIONED BY YEAR CLUSTERED BY o_custkey""",
    }


def pin(processes, cores):
    """Every thread, as a writing task has a second one."""
    for process in processes:
        for thread in process.threads():
            psutil.Process(thread.id).cpu_affinity(cores)


def scaling(work, repeat):
    cores = psutil.Process().cpu_affinity()
    seconds = {name: [] for name in work}
    for count in (1, 2):
        with (
            ray_nodes(workers=0, head_cpus=count) as nodes,
            harness.scratch() as folder,
            msq.connect(folder, ray=nodes.address) as db,
        ):
            for name, sql in work.items():
                db.sql(sql)
                pin(nodes.processes(nodes.head, "ray::Worker"), cores[:count])
                seconds[name].append(
                    harness.timed(lambda sql=sql: db.sql(sql), repeat, warm=False)[0]
                )
    harness.show("Work", "1 worker on 1 core", "2 workers on 2 cores", "Speed-up", header=True)
    for name, (one, two) in seconds.items():
        harness.show(name, f"{one:.2f} s", f"{two:.2f} s", f"{one / two:.2f}x")


def traffic(work):
    def sent():
        return psutil.net_io_counters(pernic=True)["lo"].bytes_sent

    harness.show("Work", "Shuffled", "Rows sent", "All traffic", "Traffic / shuffled", header=True)
    with (
        ray_nodes(workers=4) as nodes,
        harness.scratch() as folder,
        msq.connect(folder, ray=nodes.address) as db,
    ):
        for name, sql in work.items():
            before = sent()
            stages = db.sql(sql).report.stages
            total = sent() - before
            if max(stage.nodes for stage in stages) != 4:
                sys.exit(f"{name}: not every node did work")
            shuffled = sum(stage.bytes for stage in stages)
            sizes = (shuffled, sum(stage.network_bytes for stage in stages), total)
            harness.show(
                name, *(f"{size / 1e6:,.0f} MB" for size in sizes), f"{total / shuffled:.2f}x"
            )


if __name__ == "__main__":
    options = harness.options(__doc__, scale=2.0)
    scaling(statements(options.scale), options.repeat)
    print()
    traffic(statements(options.scale))

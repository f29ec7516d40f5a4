"""nginx in front of gunicorn, which asks redis, and PostgreSQL beside them, all under load on the loopback device."""
import shutil
import socket
import subprocess
import time

from rig import BUILD, redis_server, wait_until

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}

APPLICATION = """
import socket
cache = socket.create_connection(("127.0.0.1", {port}))
def app(environment, respond):
    cache.sendall(b"INCR visits\\r\\n")
    body = cache.recv(64)
    respond("200 OK", [("Content-Length", str(len(body)))])
    return [body]
"""

NGINX = """
daemon off; worker_processes 2; pid {folder}/pid; error_log {folder}/errors; events {{}}
http {{
    access_log off;
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    uwsgi_temp_path {folder}; scgi_temp_path {folder};
    server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass http://127.0.0.1:{upstream}; }} }}
}}
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def await_port(port):
    def is_open():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0
    wait_until(is_open)


def start_postgresql(folder, group):
    shutil.copytree(BUILD / "postgresql/usr", folder / "usr", symlinks=True)
    programs, port = next(folder.glob("usr/lib/postgresql/*/bin")), free_port()
    options = {"cwd": folder, "check": True, "capture_output": True, **NOBODY}
    subprocess.run([programs / "initdb", "--no-sync", "--locale=C", "data"], **options)
    # A process that has become another user cannot enter the group itself.
    group.start("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", programs / "postgres", "-D", "data",
                "-p", port, "-k", folder, "-h", "127.0.0.1", "-c", "jit=off", cwd=folder)
    pgbench = [programs / "pgbench", "-h", "127.0.0.1", "-p", str(port), "-U", "nobody"]
    wait_until(lambda: subprocess.run([*pgbench, "-i", "postgres"], capture_output=True).returncode == 0)
    return pgbench


def start_services(scratch, group):
    """The servers and their clients, all in the group."""
    scratch.chmod(0o755)
    folder = scratch / "services"
    folder.mkdir()
    folder.chmod(0o777)
    cache, application, front = free_port(), free_port(), free_port()
    group.start(redis_server(scratch), "--bind", "127.0.0.1", "--port", cache, "--save", "")
    await_port(cache)
    (folder / "shop.py").write_text(APPLICATION.format(port=cache))
    group.start("/usr/bin/python3", "-m", "gunicorn", "-w", 4, "-b", f"127.0.0.1:{application}", "shop:app", cwd=folder)
    (folder / "nginx.conf").write_text(NGINX.format(folder=folder, port=front, upstream=application))
    group.start(BUILD / "nginx/usr/sbin/nginx", "-e", folder / "errors", "-c", folder / "nginx.conf")
    pgbench = start_postgresql(folder, group)
    await_port(application)
    await_port(front)

    group.start("wrk", "-t", 1, "-c", 4, "-d", "1h", f"http://127.0.0.1:{front}/")
    group.start(*pgbench, "-n", "-S", "-c", 4, "-T", 3600, "postgres")
    group.start("redis-benchmark", "-p", cache, "-q", "-l", "-c", 2, "-n", 100000000, "-t", "get")
    time.sleep(1)

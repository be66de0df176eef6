#!/usr/bin/env python3
"""Gives Drover machines at DigitalOcean. The protocol is in docs/exec.md.

Any action may be killed and repeated, so each looks for a thing before it makes it.
"""

import hashlib
import http.client
import json
import sys
import time
import urllib.parse

request = json.load(sys.stdin)
settings = request["settings"]
endpoint = urllib.parse.urlsplit(request.get("endpoint", "https://api.digitalocean.com"))
ours = "drover-installation:" + request["installation"]


class Failure(Exception):
    def __init__(self, message, retry=False):
        self.reply = {"error": {"message": message, "retry": retry}}


def call(method, path, body=None):
    """Returns the API's answer, or None if the thing to read or delete does not exist."""
    secure = endpoint.scheme == "https"
    connection = (http.client.HTTPSConnection if secure else http.client.HTTPConnection)(endpoint.netloc, timeout=30)
    headers = {"Authorization": "Bearer " + request["secrets"].get("token", ""), "Content-Type": "application/json"}
    try:
        connection.request(method, "/v2" + path, body and json.dumps(body), headers)
        response = connection.getresponse()
        answer = json.loads(response.read() or "{}")
    except (OSError, http.client.HTTPException, ValueError) as cause:
        raise Failure(f"DigitalOcean does not answer: {cause}", retry=True)
    if response.status == 404 and method in ("GET", "DELETE"):
        return None
    if response.status >= 400:
        busy = response.status in (409, 429) or response.status >= 500
        raise Failure(f"DigitalOcean says: {answer.get('message', response.reason)}", retry=busy)
    return answer


def every(path, key, **query):
    found, page = [], 1
    while True:
        answer = call("GET", path + "?" + urllib.parse.urlencode(dict(query, page=page, per_page=200)))
        if answer is None:
            raise Failure(f"DigitalOcean has no list at {path}; check the provider's endpoint")
        found += answer.get(key) or []
        if "next" not in answer.get("links", {}).get("pages", {}):
            return found
        page += 1


def until(look):
    """Drover ends a program that takes too long, and runs it again."""
    while not (found := look()):
        time.sleep(float(settings.get("poll", 3)))
    return found


def act(path, **body):
    action = "/actions/%d" % call("POST", path + "/actions", body)["action"]["id"]
    if until(lambda: {call("GET", action)["action"]["status"]} - {"in-progress"}) != {"completed"}:
        raise Failure(f"DigitalOcean could not {body['type']} {path}")


def machine_tag(machine_id):
    return "drover-machine:" + machine_id


def machine_of(thing):
    return next((tag.split(":")[1] for tag in thing["tags"] if tag.startswith(machine_tag(""))), None)


def grounds_name(cluster_id, name):
    """Firewalls and keys carry no tags, so their names say whose they are."""
    return ".".join(["drover", request["installation"], cluster_id, name])


def grounds_tag(name):
    return name.replace(".", ":")


def named(path, key, name):
    return [thing for thing in every(path, key) if thing["name"] == name]


def droplets_of(machine):
    return [d for d in every("/droplets", "droplets", tag_name=machine_tag(machine["id"])) if ours in d["tags"]]


def our_volumes():
    return [v for v in every("/volumes", "volumes") if ours in (v["tags"] or []) and machine_of(v)]


def at_rest(machine):
    def look():
        found = droplets_of(machine)
        if not found:
            raise Failure("DigitalOcean does not show the droplet", retry=True)
        return found[0]["status"] != "new" and not found[0]["locked"] and found[0]

    return until(look)


def describe(droplet, volumes):
    addresses = {network["type"]: network["ip_address"] for network in droplet["networks"].get("v4", [])}
    return {
        "id": machine_of(droplet),
        "cloudId": str(droplet["id"]),
        "zone": droplet["region"]["slug"],
        "type": droplet["size_slug"],
        "off": droplet["status"] == "off",
        "privateAddress": addresses.get("private", ""),
        "publicAddress": addresses.get("public", ""),
        "disks": {
            v["description"]: {"gib": v["size_gigabytes"], "device": "/dev/disk/by-id/scsi-0DO_Volume_" + v["name"]}
            for v in volumes
            if droplet["id"] in (v["droplet_ids"] or [])
        },
    }


def with_defaults(machine):
    return {"zone": settings.get("region", "fra1"), "type": "s-2vcpu-4gb", "image": "debian-12-x64", "disks": {}, **machine}


def check(machine):
    size = next((s for s in every("/sizes", "sizes") if s["slug"] == machine["type"]), None)
    if not size:
        raise Failure(f"DigitalOcean has no size {machine['type']}")
    if machine["zone"] not in size["regions"]:
        raise Failure(f"DigitalOcean has no {machine['type']} in {machine['zone']}, only in {', '.join(size['regions'])}")
    if not call("GET", "/images/" + urllib.parse.quote(machine["image"], safe="")):
        raise Failure(f"DigitalOcean has no image {machine['image']}")
    return {"platform": "linux/amd64"}


def create(machine):
    tags = [ours, machine_tag(machine["id"])]
    volumes = {v["description"]: v for v in our_volumes() if machine_of(v) == machine["id"]}
    for name, disk in machine["disks"].items():
        if name not in volumes:
            unique = "drover-" + hashlib.sha256(" ".join(tags + [name]).encode()).hexdigest()[:20]
            volume = {"name": unique, "description": name, "region": machine["zone"], "size_gigabytes": disk["gib"], "tags": tags}
            volumes[name] = call("POST", "/volumes", volume)["volume"]
    grounds = grounds_name(machine["clusterId"], machine["grounds"])
    droplet = {
        "name": machine["id"],
        "region": machine["zone"],
        "size": machine["type"],
        "image": int(machine["image"]) if machine["image"].isdigit() else machine["image"],
        "user_data": machine["userData"],
        "ssh_keys": [key["id"] for key in named("/account/keys", "ssh_keys", grounds)],
        "volumes": [volume["id"] for volume in volumes.values()],
        "tags": tags + [grounds_tag(grounds)],
    }
    if "network" in request:
        droplet["vpc_uuid"] = request["network"]
    call("POST", "/droplets", droplet)


def ensure(machine):
    if not droplets_of(machine):
        create(machine)
        until(lambda: droplets_of(machine))  # Names are not unique, so a retry before it is listed would make a second.
    droplet = at_rest(machine)
    if droplet["status"] == "off":
        act(f"/droplets/{droplet['id']}", type="power_on")
        droplet = at_rest(machine)
    return {"machine": describe(droplet, our_volumes())}


def reshape(machine):
    droplet = at_rest(machine)
    path, running, wanted = f"/droplets/{droplet['id']}", droplet["status"] == "active", not machine.get("off")
    resize = droplet["size_slug"] != machine["type"]
    if running and (resize or not wanted):
        act(path, type="power_off")  # Drover has stopped the members.
        running = False
    if resize:
        act(path, type="resize", size=machine["type"], disk=False)
    for volume in our_volumes():
        gib = machine["disks"].get(volume["description"], {}).get("gib", 0)
        if machine_of(volume) == machine["id"] and gib > volume["size_gigabytes"]:
            act(f"/volumes/{volume['id']}", type="resize", size_gigabytes=gib, region=volume["region"]["slug"])
    if wanted and not running:
        act(path, type="power_on")
    return {"machine": describe(at_rest(machine), our_volumes())}


def delete(machine):
    for droplet in droplets_of(machine):
        call("DELETE", f"/droplets/{droplet['id']}")
    until(lambda: not droplets_of(machine))
    for volume in our_volumes():
        if machine_of(volume) == machine["id"]:
            call("DELETE", "/volumes/" + volume["id"])
    call("DELETE", "/tags/" + machine_tag(machine["id"]))


def list_all(_):
    volumes = our_volumes()
    others = [{"kind": "volume", "cloudId": v["id"], "name": v["name"], "machine": machine_of(v)} for v in volumes]
    for kind, things in ("firewall", every("/firewalls", "firewalls")), ("key", every("/account/keys", "ssh_keys")):
        for thing in things:
            words = thing["name"].split(".")
            if len(words) == 4 and thing["name"] == grounds_name(*words[2:]):
                others.append({"kind": kind, "cloudId": str(thing["id"]), "name": thing["name"], "clusterId": words[2], "grounds": words[3]})
    droplets = every("/droplets", "droplets", tag_name=ours)
    return {"machines": [describe(droplet, volumes) for droplet in droplets if machine_of(droplet)], "others": others}


def traffic(protocol, port=None):
    """The API shows all ports as 0, but has refused that in a request, and takes none for ICMP."""
    return {"protocol": protocol} if protocol == "icmp" else {"protocol": protocol, "ports": str(port or "1-65535")}


def ensure_grounds(grounds):
    name = grounds_name(grounds["clusterId"], grounds["name"])
    tag = grounds_tag(name)
    if not named("/account/keys", "ssh_keys", name):
        call("POST", "/account/keys", {"name": name, "public_key": grounds["loginKey"]})
    if not call("GET", "/tags/" + tag):
        call("POST", "/tags", {"name": tag})
    protocols, inbound = ["tcp", "udp", "icmp"], []
    for rule in grounds.get("rules", []):
        sources = {"addresses": rule.get("sources", []), "tags": [tag] if rule.get("members") else []}
        for protocol in [rule["protocol"]] if "protocol" in rule else protocols:
            inbound.append(dict(traffic(protocol, rule.get("port")), sources=sources))
    outbound = [dict(traffic(protocol), destinations={"addresses": ["0.0.0.0/0", "::/0"]}) for protocol in protocols]
    firewall = {"name": name, "tags": [tag], "inbound_rules": inbound, "outbound_rules": outbound}
    if found := named("/firewalls", "firewalls", name):
        call("PUT", "/firewalls/" + found[0]["id"], firewall)
    else:
        call("POST", "/firewalls", firewall)


def delete_grounds(grounds):
    name = grounds_name(grounds["clusterId"], grounds["name"])
    for path, key in ("/firewalls", "firewalls"), ("/account/keys", "ssh_keys"):
        for thing in named(path, key, name):
            call("DELETE", f"{path}/{thing['id']}")
    call("DELETE", "/tags/" + grounds_tag(name))


actions = {
    "ensure": ensure,
    "list": list_all,
    "delete": delete,
    "check": check,
    "reshape": reshape,
    "ensure-grounds": ensure_grounds,
    "delete-grounds": delete_grounds,
}
try:
    reply = actions[request["action"]](request.get("grounds") or with_defaults(request.get("machine", {})))
except Failure as failure:
    reply = failure.reply
print(json.dumps(reply or {}))

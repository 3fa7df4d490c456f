// Prints the addresses of each argument on a line, through c-ares; for a name that
// starts with an underscore, its SRV targets. Node hands c-ares whole names only,
// so the search list is walked here, as a program that uses dns.resolve has to.
const dns = require("node:dns/promises");
const search = require("node:fs").readFileSync("/etc/resolv.conf", "utf8").match(/^search (.*)/m)[1].split(" ");

async function lookup(name) {
  for (const whole of [...search.map((domain) => `${name}.${domain}`), name]) {
    const asked = name.startsWith("_")
      ? [dns.resolveSrv(whole).then((all) => all.map((srv) => srv.name))]
      : [dns.resolve4(whole), dns.resolve6(whole)];
    const results = await Promise.allSettled(asked);
    const odd = results.find((r) => r.reason && ![dns.NOTFOUND, dns.NODATA].includes(r.reason.code));
    if (odd) return odd.reason.code;
    const found = results.flatMap((r) => r.value ?? []);
    if (found.length > 0) return found.join(" ");
  }
  return "not-found";
}

(async () => {
  for (const name of process.argv.slice(2)) console.log(await lookup(name));
})();

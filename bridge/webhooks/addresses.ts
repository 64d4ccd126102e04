import ipaddr from 'ipaddr.js';
import type { LookupAddress } from 'node:dns';
import { Resolver } from 'node:dns/promises';
import { isIP, type LookupFunction } from 'node:net';

export const NOT_PUBLIC =
  'The host is not a public address. Private and loopback ones need AVA_WEBHOOK_ALLOW_PRIVATE=true on the server.';

/** Its message leaves out the address, which would tell an account about the operator's network. */
export class NotPublic extends Error {
  constructor() {
    super(NOT_PUBLIC);
  }
}

const GLOBAL_UNICAST = ipaddr.parseCIDR('2000::/3');
/** A network with only IPv6 reaches public IPv4 hosts through this prefix. */
const NAT64 = ipaddr.parseCIDR('64:ff9b::/96');
/** In a public range, but on Azure it is the virtual machine's own host. */
const AZURE_HOST = '168.63.129.16';
/** A name with no dot, or under a suffix that is reserved for local use. */
const LOCAL_NAME = /^[^.]*$|\.(localhost|localdomain|local|internal|home\.arpa)$/;

const DNS_LIMITS = { timeout: 2000, tries: 2 };

export function isPublicAddress(text: string): boolean {
  // This also unwraps an IPv4-mapped address.
  const address = ipaddr.process(text);
  if (address.kind() === 'ipv4') return address.range() === 'unicast' && address.toString() !== AZURE_HOST;
  if (address.match(NAT64)) return isPublicAddress(address.toByteArray().slice(-4).join('.'));
  return address.match(GLOBAL_UNICAST) && address.range() === 'unicast';
}

/** Whether the URL alone shows that its host is not public. `URL` has normalised every spelling of an address. */
export function isPlainlyPrivate({ hostname }: URL): boolean {
  const host = hostname.replace(/^\[|\]$|\.+$/g, '');
  return isIP(host) ? !isPublicAddress(host) : LOCAL_NAME.test(host);
}

/**
 * Asks DNS directly. The system's lookup cannot be cancelled and only two run at once, so one account's slow name
 * server would hold up every other connection that the bridge opens.
 */
async function resolvePublic(name: string, signal: AbortSignal): Promise<LookupAddress[]> {
  const resolver = new Resolver(DNS_LIMITS);
  const cancel = () => resolver.cancel();
  signal.addEventListener('abort', cancel);
  const answers = await Promise.allSettled([resolver.resolve4(name), resolver.resolve6(name)]);
  signal.removeEventListener('abort', cancel);

  const addresses = answers.flatMap((answer) => (answer.status === 'fulfilled' ? answer.value : []));
  if (addresses.length === 0)
    throw answers[0].status === 'rejected' ? answers[0].reason : new Error('The name has no address.');
  if (!addresses.every(isPublicAddress)) throw new NotPublic();
  return addresses.map((address) => ({ address, family: isIP(address) }));
}

/**
 * A socket's `lookup` that fails unless all of a name's addresses are public. The socket connects to the very
 * addresses that were checked, so a name cannot change in between. It needs `autoSelectFamily`, which takes a list.
 */
export function publicLookup(signal: AbortSignal): LookupFunction {
  return (name, _options, done) => {
    resolvePublic(name, signal).then(
      (addresses) => done(null, addresses),
      (error: unknown) => done(error as Error, []),
    );
  };
}

/** @type {Set<() => unknown>} */
const hooks = new Set();

/** @param {() => unknown} hook Awaited while the login still holds. Its failure does not stop the logout. */
export function beforeLogout(hook) {
  hooks.add(hook);
}

export async function runLogoutHooks() {
  await Promise.allSettled([...hooks].map(async (hook) => hook()));
}

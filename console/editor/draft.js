// What the editor keeps through a reload. SQL may hold a password, so it stays with the tab and is one user's only.

/** @typedef {{user: string, text: string, database: string, hadState: boolean}} Draft */

const KEY = "skep.draft";

/**
 * @param {string} user
 * @returns {Draft}
 */
export function loadDraft(user) {
  try {
    const draft = JSON.parse(sessionStorage.getItem(KEY) ?? "null");
    if (draft?.user === user) return draft;
    sessionStorage.removeItem(KEY);
  } catch {
    // The browser's settings forbid storage, which `saveDraft` reports.
  }
  return { user, text: "", database: "default", hadState: false };
}

/**
 * False if the browser has no room for it, or forbids storage.
 * @param {Draft} draft
 */
export function saveDraft(draft) {
  try {
    // An older draft must not pass for this one.
    sessionStorage.removeItem(KEY);
    sessionStorage.setItem(KEY, JSON.stringify(draft));
    return true;
  } catch {
    return false;
  }
}

// Every way of being signed out leads to the sign-in page, which runs this. The
// new era voids what other tabs keep, so it is set before the drafts are removed.
try {
  localStorage.setItem('operator:era', Date.now());
  for (const storage of [localStorage, sessionStorage]) {
    for (const name of Object.keys(storage)) if (name.startsWith('operator:draft:')) storage.removeItem(name);
  }
} catch { /* where storage is forbidden, there are no drafts */ }

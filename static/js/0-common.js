// The files of this folder are joined in name order. This one holds what they
// share; each of the others keeps its own names inside a block. Every page
// works without any of it.

const $ = (selector, root = document) => root.querySelector(selector);
const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];
const url = path => document.body.dataset.root + path;
const narrow = matchMedia('(max-width: 760px)');

// on handles an event from any element that matches, now or after a swap.
function on(type, selector, handle) {
  document.addEventListener(type, event => {
    const element = event.target.closest?.(selector);
    if (element) handle(event, element);
  }, true);
}

// whenRendered runs once the page has loaded and after every swap.
function whenRendered(update) {
  document.addEventListener('DOMContentLoaded', () => setTimeout(update)); // after htmx has started
  document.addEventListener('htmx:after:swap', () => update());
}

// stored is localStorage or sessionStorage, which may be full or forbidden.
const stored = storage => ({
  get(name) {
    try { return JSON.parse(window[storage].getItem('operator:' + name)); } catch { return null; }
  },
  set(name, value) {
    try {
      if (value) window[storage].setItem('operator:' + name, JSON.stringify(value));
      else window[storage].removeItem('operator:' + name);
    } catch { /* only a convenience is lost */ }
  },
  names() {
    try { return Object.keys(window[storage]).map(name => name.replace(/^operator:/, '')); } catch { return []; }
  },
});
const saved = stored('localStorage');

// A mode control is a list, or boxes of which the first that is ticked counts.
const shownMode = control => $(':checked', control)?.value ?? 'ask';
const showMode = (control, mode) => $$('option, [type=checkbox]', control).forEach(choice => {
  if (choice[choice.type ? 'checked' : 'selected'] = choice.value === mode) choice.disabled = false; // or it is shown and not sent
});
const modes = ['ask', 'edits', 'sandbox', 'all'];
const looser = (mode, other) => modes.indexOf(mode) > modes.indexOf(other);

const typing = event => event.target.matches?.('input, textarea, select');
// Safari ends the composition before it reports the Enter that confirmed it.
const composing = event => event.isComposing || event.keyCode === 229;
const randomKey = () => 'key_' + crypto.getRandomValues(new BigUint64Array(2)).join('');
const causeIn = html => new DOMParser().parseFromString(html, 'text/html').querySelector('.problem')?.textContent;
const unreachable = 'Operator does not answer. Nothing you typed is lost; try again.';

function toast(text) {
  $('#toast').textContent = text;
  clearTimeout(toast.timer);
  toast.timer = setTimeout(() => $('#toast').textContent = '', 9000);
}

// complain puts a cause in a form's slot or the toast. One that tells of an outage goes when that ends.
async function complain(slot, cause, outage = cause === unreachable) {
  if (slot === $('#toast')) toast(cause);
  else slot.textContent = cause;
  const shown = slot.firstChild;
  while (outage && shown.isConnected) {
    await new Promise(resolve => setTimeout(resolve, 1500));
    if ((await fetch(url('healthz')).catch(() => null))?.ok) shown.remove();
  }
}

function visit(href) {
  return htmx.ajax('GET', href, { source: $('#main'), target: '#main', push: 'true' });
}

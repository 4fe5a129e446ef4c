// Mode controls. Each follows its conversation's mode and sets it at once, except
// that a list which would grant what a live turn asks waits for Apply or the next message.
{
  const followed = new WeakMap();
  const follow = (control, mode = control.dataset.mode) => {
    followed.set(control, control.dataset.mode = mode);
    showMode(control, mode);
    control.dispatchEvent(new Event('mode-followed'));
  };
  whenRendered(() => {
    for (const control of $$('.mode')) {
      control.closest('form').autocomplete = 'off'; // a browser that restores a field reports it as a choice
      if (followed.get(control) !== control.dataset.mode) follow(control);
    }
  });

  const post = async (action, fields) => {
    const response = await fetch(action, { method: 'POST', headers: { 'HX-Request': 'true' }, body: new URLSearchParams(fields) })
      .catch(() => { throw new Error(unreachable); });
    if (response.status === 401) location.reload();
    if (!response.ok) throw new Error(causeIn(await response.text()) || unreachable);
  };

  // The dock's last choice is what the whole browser's new conversations start with.
  const otherTabs = new BroadcastChannel('operator-auto-allow ' + url(''));
  otherTabs.onmessage = ({ data }) => $$('#d-mode:not([data-action])').forEach(control => {
    control.dataset.usual = data;
    follow(control, $('[data-folder]', control.closest('form')).list.dataset.permissions || data);
  });
  const setDefault = async ticked => {
    await post(url('dock'), { auto_allow: ticked });
    otherTabs.postMessage(ticked ? 'all' : 'ask');
  };

  // Changes go out in order, and a control never goes on showing a mode that the server refused.
  let changes = Promise.resolve();
  const refused = new WeakMap();
  const apply = control => {
    const { action, mode: before } = control.dataset, mode = shownMode(control);
    follow(control, mode);
    changes = changes.then(async () => {
      try {
        if (action) await post(action, { permissions: mode });
        refused.delete(control);
      } catch (error) {
        if (!refused.has(control)) refused.set(control, before); // a later change's "before" never held
        follow(control, refused.get(control));
        return complain($('#toast'), error.message);
      }
      if (control.id === 'd-mode') await setDefault(mode === 'all').catch(error => complain($('#toast'), error.message));
    });
    const mine = changes;
    mine.then(() => mine === changes && refused.delete(control));
  };

  const choose = (event, control) => {
    if (event.target.checked) showMode(control, event.target.value);
    const mode = shownMode(control), { strictest } = control.dataset;
    const grants = event.target.matches('select') && strictest && looser(mode, strictest);
    if (mode !== control.dataset.mode && !grants) apply(control);
  };
  on('input', '.mode', choose);
  on('change', '.mode', choose);
  on('click', '[data-apply]', (event, button) => { event.preventDefault(); apply(button.closest('.mode')); });

  // A queued message takes its mode along, and the control goes back to the one in force.
  document.addEventListener('accepted', ({ detail: { form } }) => $$('.mode', form).forEach(control => control.dataset.strictest && follow(control)));
  on('htmx:config:request', '[data-retry]', ({ detail: { ctx } }, form) => {
    const control = $('.composer .mode', form.closest('.thread'));
    if (control) ctx.request.body.set('permissions', shownMode(control));
  });
}

// Forms: Enter, refusals, and the fresh key that follows each answer.
{
  on('restored', 'form:has(#when)', (_, { id, elements: { zone } }) => {
    // As the default, so that it does not count as a draft.
    if (id === 'new-schedule') zone.defaultValue ||= Intl.DateTimeFormat().resolvedOptions().timeZone;
    if ($$('#when input').some(field => field.value !== field.defaultValue)) $('#when').dispatchEvent(new Event('input'));
  });

  on('keydown', 'textarea:not([data-rule])', (event, field) => {
    const submits = 'enter' in field.dataset ? !event.shiftKey : event.ctrlKey || event.metaKey;
    if (event.key !== 'Enter' || !submits || composing(event)) return;
    event.preventDefault();
    if (field.value.trim() || !field.required) field.form.requestSubmit();
  });

  const refuse = (form, cause, outage) => complain(form?.isConnected && $('[data-refusal]', form) || $('#toast'), cause, outage);

  const accept = ({ request: { form, body }, whenAccepted }) => {
    whenAccepted?.();
    document.dispatchEvent(new CustomEvent('accepted', { detail: { form, body } }));
    form.closest('[popover]')?.hidePopover();
    $('#toast').replaceChildren();
    $('[data-refusal]', form)?.replaceChildren();
  };

  // A key is kept only while the outcome is unknown, so that sending again cannot
  // make two turns, and only for the same fields: other text is another message.
  const lastSent = new WeakMap();
  document.addEventListener('htmx:config:request', ({ detail: { ctx: { request: { form, body } } } }) => {
    if (!form?.elements?.key) return;
    const sent = JSON.stringify([...body].filter(([name]) => name !== 'key'));
    if (lastSent.has(form) && lastSent.get(form) !== sent) body.set('key', form.elements.key.value = randomKey());
    lastSent.set(form, sent);
  });

  document.addEventListener('htmx:after:request', event => {
    const { request, response, text, sourceElement } = event.detail.ctx;
    if (sourceElement.closest('#stream')) return;
    if (response.status === 401) {
      event.preventDefault();
      return location.reload();
    }
    const posted = request.method === 'POST';
    const form = posted && request.form;
    if (form?.elements?.key && response.status < 500) form.elements.key.value = randomKey();
    if (response.status < 400) return form && accept(event.detail.ctx);
    if (posted || !text.startsWith('<main') || event.detail.ctx.target !== $('#main')) {
      event.preventDefault();
      const cause = causeIn(text) ?? (response.status < 500 ? text.slice(0, 300) : unreachable);
      // A card that was decided elsewhere is about to go, and would take the cause along.
      refuse(response.status === 409 && sourceElement.closest('.card') ? null : form, cause, cause === unreachable || response.headers.has('Retry-After'));
    }
  });
  document.addEventListener('htmx:error', ({ detail: { ctx } }) => {
    if (ctx?.request && !ctx.response && !ctx.sourceElement.closest('#stream')) refuse(ctx.request.form, unreachable);
  });

  // The command that does what the run's form would. Inside single quotes only the quote itself is special.
  const quoted = text => `'${text.replaceAll("'", "'\\''")}'`;
  const showCommand = (_, { elements: { branch, prompt } }) => {
    if (!prompt) return;
    $('#p-command').textContent = `operator agent -r ${quoted(branch.value || '<branch-id>')} --prompt ${quoted(prompt.value || '<instruction>')}`;
  };
  on('input', '#p-composer', showCommand);
  on('restored', '#p-composer', showCommand);

  on('click', '[data-copy]', async (_, button) => {
    const code = $('code', button.parentElement);
    try {
      await navigator.clipboard.writeText(code.textContent);
    } catch { // there is no clipboard API over plain HTTP
      const field = document.body.appendChild(document.createElement('textarea'));
      field.value = code.textContent;
      field.select();
      document.execCommand('copy');
      field.remove();
    }
    button.dataset.copy = 'done';
    setTimeout(() => button.dataset.copy = '', 1500);
  });

  on('toggle', '.dialog, .opener', (event, box) => {
    if (event.target === box && event.newState === 'open') $('[data-first], textarea, select, [popovertargetaction]', box)?.focus();
  });

  on('click', '#more:popover-open', (_, menu) => menu.hidePopover());
  const closeMenus = event => {
    for (const menu of $$('.menu[open]')) {
      if (event.key || !$('summary', menu).contains(event.target)) setTimeout(() => menu.open = false);
      if (event.key) $('summary', menu).focus();
    }
  };
  document.addEventListener('click', closeMenus);
  document.addEventListener('keydown', event => { if (event.key === 'Escape') closeMenus(event); });
}

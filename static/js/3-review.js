// Choosing the lines of a comment without leaving the page.
{
  const sideOf = row => row.matches('.del') ? 'old' : 'new';
  const show = () => {
    const { path, side, line, end_line } = $('#p-comment')?.elements ?? {};
    for (const row of $$('.diff .chosen')) row.classList.remove('chosen');
    for (const row of path?.value ? $$(`[data-path="${CSS.escape(path.value)}"] [data-n]`) : []) {
      row.classList.toggle('chosen', sideOf(row) === side.value && +row.dataset.n >= line.value && +row.dataset.n <= (end_line.value || line.value));
    }
  };
  const set = values => {
    const form = $('#p-comment');
    for (const name in values) form.elements[name].value = values[name];
    form.dispatchEvent(new Event('input'));
    form.elements.text.focus({ preventScroll: true });
  };
  const none = { path: '', digest: '', side: 'new', line: '', end_line: '', text: '' };

  on('click', '.diff a, [data-comment]', (event, link) => {
    event.preventDefault();
    if (!$('#p-comment')) return;
    const { path, digest } = link.closest('.diffed').dataset, was = $('#p-comment').elements;
    const query = new URLSearchParams(link.search), line = +query.get('line'), side = query.get('side') ?? 'new';
    const extend = was.digest.value === digest && was.side.value === side && line > was.line.value && (event.shiftKey || was.line.value === was.end_line.value);
    set({ path, digest, side, line: extend ? was.line.value : line, end_line: line });
    // The form must not hide the line, or those that a range would go on to.
    if (link.getBoundingClientRect().bottom + 60 > $('#p-comment').getBoundingClientRect().top) link.scrollIntoView({ block: 'center' });
  });
  addEventListener('resize', () => narrow.matches && $('#p-comment :focus') && $('.diff .chosen')?.scrollIntoView()); // nor when the keyboard opens
  on('click', '#p-comment [data-cancel]', event => { event.preventDefault(); set(none); });
  document.addEventListener('accepted', ({ detail: { form } }) => { if (form.id === 'p-comment' && !form.elements.text.value) set(none); });
  on('input', '#p-comment', show);
  whenRendered(show);
}

// The suggested commit message and pull request follow the run, until they are edited.
{
  const forms = '#p-merge-form, #p-propose-form';
  on('htmx:before:morph:node', `:is(${forms}) :is(input, textarea)`, (event, field) => { if (field.value !== field.defaultValue) event.preventDefault(); });
  document.addEventListener('accepted', ({ detail: { form } }) => { if (form.matches(forms)) form.reset(); });
}

// A dialog covers the diff, so it closes rather than stand for files that nobody has seen. What was typed stays.
{
  const treeOf = dialog => $('form', dialog).elements.tree?.value;
  on('beforetoggle', '.dialog', (_, dialog) => dialog.tree = treeOf(dialog));
  whenRendered(() => $$('.dialog:popover-open').forEach(dialog => {
    if (!dialog.tree || dialog.tree === treeOf(dialog)) return;
    dialog.hidePopover();
    toast('The files have changed; look at them again.');
  }));
}

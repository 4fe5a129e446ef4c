// A queued message may start while it is being edited. The edit then goes to the composer.
{
  let edit;
  on('input', '.waits textarea', (_, field) => edit = { field, thread: field.closest('.thread') });
  on('click', '.waits [popovertargetaction]', () => edit = null);
  document.addEventListener('accepted', ({ detail: { form } }) => { if (form === edit?.field.form) edit = null; });
  whenRendered(() => {
    if (!edit || edit.field.isConnected) return;
    const composer = $('.composer textarea', edit.thread);
    composer.value = [edit.field.value, composer.value].filter(Boolean).join('\n\n');
    composer.dispatchEvent(new Event('input'));
    toast('That message left the queue as it was. Your edit is in the composer.');
    edit = null;
  });
}

package markup

import (
	"html"
	"strings"
	"testing"
)

// brief drops what is the same in all HTML, and undoes the escaping.
var brief = strings.NewReplacer(` target="_blank" rel="noopener noreferrer"`, "", "<p>", "", "</p>\n", "", ">\n", ">", `"`, "'", "&quot;", "'", "&#34;", "'")

func shown(t *testing.T, text string) string {
	return html.UnescapeString(brief.Replace(Markdown(t.Context(), text)))
}

func TestWhatIsNotMarkupStaysAsWritten(t *testing.T) {
	for _, text := range []string{
		"3~5 min or 10~20 s", "~/a and ~/b~", "约3~5天，10~20元", "a ~~~b~~~",
		"__init__.py and __main__", "if __name__ == '__main__'", "snake_case_name", "src/_app_/x", "for _, a := range f(b,_)",
		"a*b*c", "2*3 + 4*5", "x**2 + y**2", "(a+b)*(c+d)*(e)", "(a+b)**2 + (c+d)**2", "*p = a*b", "COUNT(*) and COUNT(*)", "f(*args, **kwargs)",
		"src/*.js and lib/*.ts", "**/*.ts", "src/**/*.go", "**/node_modules/**", "*.test.*", ".*foo.*", "/* a */ b /* c */", "*/5 * * * *",
		`\(x\) and \[y\]`, `\(a_1 * b_2 \, \{c\} *d* \\ e\)`, `$$\|a\| *b*$$`, `$\hat{a}_i + \hat{b}_{j}$`, `a lone \( or \]`, "$5 and $10",
		`C:\Users\me\.config\_x_\*.txt`, `C:\_build`, `\\server\share`, `src\__init__.py`, `\d+\.\d+\*`, `a\.b`,
		"Vec<T> and <T>", "Box<dyn Error>, Vec<std::io::Error>", "A <a@example.com>", "a <br> b <!-- c -->",
		"handlers[name](request)", "[a](b)", "a[0][1]", "a note[^1]",
	} {
		if got := shown(t, text); strings.NewReplacer("<span dir='ltr'>", "", "</span>", "").Replace(got) != text {
			t.Errorf("%s is shown as %s", text, got)
		}
	}
}

func TestMarkupKeepsItsMeaning(t *testing.T) {
	const (
		done = "<input type='checkbox' disabled checked aria-label='Done'> "
		todo = "<input type='checkbox' disabled aria-label='Not done'> "
	)
	for _, c := range [][2]string{
		{"~~old~~ *a* _b_ **c** __d e__ ***f***", "<del>old</del> <em>a</em> <em>b</em> <strong>c</strong> <strong>d e</strong> <em><strong>f</strong></em>"},
		{"**S**ingle, **a**/**b**, **.env**, **/api**, **src/**", "<strong>S</strong>ingle, <strong>a</strong>/<strong>b</strong>, <strong>.env</strong>, <strong>/api</strong>, <strong>src/</strong>"},
		{"**use src/*.ts and a*b** (*so.*)", "<strong>use src/*.ts and a*b</strong> (<em>so.</em>)"},
		{"**__init__.py**", "<strong>__init__.py</strong>"},
		{"**提醒：**先", "<strong>提醒：</strong>先"},
		{"这是**“重点”**和**`x`**的~~（旧）~~值，**注意：**Run", "这是<strong>“重点”</strong>和<strong><code>x</code></strong>的<del>（旧）</del>值，<strong>注意：</strong>Run"},
		{"これは*「大事」*です **API(v2)**를 React**很**好", "これは<em>「大事」</em>です <strong>API(v2)</strong>를 React<strong>很</strong>好"},
		{`\*a\* my\_name \<b\> \$5`, "*a* my_name <b> $5"},
		{"1\\. a\n\\- b\n\\# c", "1. a<br>- b<br># c"},
		{"a\nb  \nc\\\nd", "a<br>b<br>c<br>d"},
		{"make \\\nC:\\temp\\\nend", `make \<br>C:\temp\<br>end`},
		{"So:\n\\[\na\n=\n- b \\\\\n\\]\n*c*", "So:<p class='verbatim'>\\[\na\n=\n- b \\\\\n\\]</p><em>c</em>"},

		{"[index.ts](/srv/api/index.ts:42)", "index.ts (<code class='path'>/srv/api/index.ts:42</code>)"},
		{"[`a/b.go`](a/b.go) [c](file:///c#L3)", "<code class='path'>a/b.go</code> c (<code class='path'>file:///c#L3</code>)"},
		{`[d](C:\d\_e.cs) [f](<my f.md>) [top](#top)`, `d (<code class='path'>C:\d\_e.cs</code>) f (<code class='path'>my f.md</code>) top`},
		{"[stop](/runs/a/stop) [b](//example.com)", "stop (<code class='path'>/runs/a/stop</code>) b (<code class='path'>//example.com</code>)"},
		{"[a](https://example.com) <https://example.org>", "<a href='https://example.com'>a</a> <a href='https://example.org'>https://example.org</a>"},
		{"https://a.org/b_c (www.c.org)", "<a href='https://a.org/b_c'>https://a.org/b_c</a> (<a href='http://www.c.org'>www.c.org</a>)"},
		{"![a](https://example.com/a.png) ![b](out/b.png)", "<a href='https://example.com/a.png'>[image: a]</a> [image: b] (<code class='path'>out/b.png</code>)"},
		{"[a][1]\n\n[1]: https://example.com", "<a href='https://example.com'>a</a>"},
		{"a[^1]\n\n[^1]: https://example.com", "a[^1]<p class='verbatim'>[^1]: <a href='https://example.com'>https://example.com</a></p>"},
		{"[ERROR]: timeout\n\n[ERROR] again", "<p class='verbatim'>[ERROR]: timeout</p>[ERROR] again"},

		{"- [x] a\n- [ ] b\n- [x](x.go)", "<ul><li>" + done + "a</li><li>" + todo + "b</li><li>x (<code class='path'>x.go</code>)</li></ul>"},
		{"3. a\n4. b\n7. c\n8. d", "<ol start='3'><li>a</li><li>b</li><li value='7'>c</li><li>d</li></ol>"},
		{"> 3. a\n> 2. b", "<blockquote><ol start='3'><li>a</li><li value='2'>b</li></ol></blockquote>"},
		{"1. a\n1. b\n\n+ c", "<ol><li>a</li><li>b</li></ol><ul class='plus'><li>c</li></ul>"},

		{"|a|b|\n|:-:|-:|\n|`x\\|y`|c<br>d|", "<table><thead><tr><th align='center'>a</th><th align='right'>b</th></tr></thead><tbody><tr><td align='center'><code>x|y</code></td><td align='right'>c<br>d</td></tr></tbody></table>"},
		{"|a|b|\n|-|-|\n| `x | y` | c |\n|d|e|f|", "<table><thead><tr><th>a</th><th>b</th></tr></thead><tbody><tr><td><code>x | y</code></td><td>c</td></tr><tr><td>d</td><td>e|f</td></tr></tbody></table>"},

		{"שלום world!\n\nHello עם", "<p dir='rtl'>שלום world!<p dir='ltr'>Hello עם"},
		{"# `a_long_name` هنا\n\n- React هي مكتبة جيدة\n- 42", "<h1 dir='rtl'><code>a_long_name</code> هنا</h1><ul dir='rtl'><li dir='rtl'>React هي مكتبة جيدة</li><li>42</li></ul>"},
	} {
		if got := shown(t, c[0]); got != c[1] {
			t.Errorf("%q is shown as\n%s, want\n%s", c[0], got, c[1])
		}
	}
}

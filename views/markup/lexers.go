package markup

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"

	"github.com/alecthomas/chroma/v2"
	"github.com/alecthomas/chroma/v2/lexers"
	"github.com/dlclark/regexp2/v2"
)

// matchTime is how long one regular expression may try, give or take a tick of its clock.
const (
	matchTime = 20 * time.Millisecond
	matchTick = 10 * time.Millisecond
)

// matched, less the number of rules that failed first, is the type of the token that announces a match and holds its text.
const matched chroma.TokenType = -1000

// rulesTried is how many regular expressions ran to produce a token.
func rulesTried(token chroma.Token) int {
	const longState = 100
	switch {
	case token.Type <= matched:
		return 1 + int(matched-token.Type)
	case token.Type == chroma.Error: // none of its state's rules matched
		return longState
	}
	return 0
}

// standIns replace the lexers that cannot be made stoppable, as they are built of others.
var standIns = map[string]string{
	"ERB": "HTML", "Go HTML Template": "HTML", "PHTML": "HTML", "Svelte": "HTML",
	"Common Lisp": "Scheme", "EmacsLisp": "Scheme", "YAML+Jinja": "YAML",
}

// languages finds a lexer at once. lexers.Get takes milliseconds over a name that it does not know.
var languages = sync.OnceValue(func() map[string]chroma.Lexer {
	regexp2.SetTimeoutCheckPeriod(matchTick)
	registry := chroma.NewLexerRegistry() // in which a lexer finds those of embedded languages
	byFile, byName := map[string]chroma.Lexer{}, map[string]chroma.Lexer{}
	ranked := slices.Clone(chroma.PrioritisedLexers(lexers.GlobalLexerRegistry.Lexers))
	sort.Stable(sort.Reverse(ranked)) // so that the preferred lexer of an extension comes last
	for _, original := range ranked {
		// SetRegistry returns the inner lexer of one that merely embeds it, as Markdown's does.
		if inner, ok := original.SetRegistry(lexers.GlobalLexerRegistry).(*chroma.RegexLexer); ok {
			registry.Register(stoppable(inner))
		}
	}
	for _, original := range ranked {
		config := original.Config()
		lexer := registry.Get(cmp.Or(standIns[config.Name], config.Name))
		for _, pattern := range config.Filenames {
			byFile[strings.ToLower(strings.TrimPrefix(pattern, "*."))] = lexer
		}
		for _, name := range append([]string{config.Name}, config.Aliases...) {
			byName[strings.ToLower(name)] = lexer
		}
	}
	maps.Copy(byFile, byName)
	return byFile
})

// stoppable copies a lexer so that it returns to its caller after every match.
// chroma's own go on until they have a token, which for some rules is never.
func stoppable(original *chroma.RegexLexer) chroma.Lexer {
	config := *original.Config()
	config.Filenames, config.AliasFilenames = nil, nil // which are what makes a registry slow
	return chroma.MustNewLexer(&config, func() chroma.Rules {
		return original.MustRules().Merge(chroma.Rules{"announce": {{Mutator: announcer{}}}})
	})
}

// announcer is a rule that rewrites all the others once they are compiled, as chroma's Include does.
type announcer struct{ chroma.Mutator }

func (announcer) MutateLexer(rules chroma.CompiledRules, state string, _ int) error {
	delete(rules, state)
	for _, list := range rules {
		for _, rule := range list {
			if _, done := rule.Type.(announced); !done { // states share the rules that they include
				rule.Type, rule.Regexp.MatchTimeout = announced{rule.Type}, matchTime
			}
		}
	}
	return nil
}

type announced struct{ tokens chroma.Emitter }

func (a announced) Emit(groups []string, state *chroma.LexerState) chroma.Iterator {
	announcement := chroma.Literator(chroma.Token{Type: matched - chroma.TokenType(state.Rule), Value: groups[0]})
	if a.tokens == nil {
		return announcement
	}
	return chroma.Concaterator(announcement, a.tokens.Emit(groups, state))
}

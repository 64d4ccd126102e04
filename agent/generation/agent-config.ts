import { declaredLanguages } from '../../common/language/declared.js';
import type { SessionConfig } from '../../protocol/ava/config.js';
import { END_CALL, PLACEHOLDER } from '../../protocol/call-control.js';
import type { Variables } from '../../protocol/end-user.js';
import type { Session } from '../../protocol/link.js';
import { languageTag, MAX_PROMPT_CHARS, type Persona } from '../../protocol/persona.js';
import type { InputConfig } from '../input/audio-input.js';
import { DEFAULT_VAD } from '../input/voice-activity.js';
import { escaped } from '../providers/side-job.js';
import type { BuiltInTool, ProviderOptions } from '../providers/types.js';
import { isCartesiaVoice } from '../providers/vendors/cartesia.js';
import { clientTools } from '../tools/tool-registry.js';

const BUILT_IN_TOOLS = new Map<string, BuiltInTool>([
  ['browser_search', 'browser_search'],
  ['code_interpreter', 'code_interpreter'],
  ['code_execution', 'code_interpreter'],
]);

export type AgentConfig = ReturnType<typeof resolveAgentConfig>;

/** The persona with the session's overrides. It is fixed for the call. */
export function resolveAgentConfig(
  { config, user, widget, permitted }: Session,
  persona: Partial<Persona> = {},
) {
  const { user_id, variables, metadata } = user;
  const ownPrompt = config.system_prompt || config.persona_value;
  const prompt = ownPrompt || persona.system_prompt;
  const languages = config.persona_languages?.length ? config.persona_languages : (persona.languages ?? []);
  // `persona_languages` may hold names, such as "Hindi", which the model understands and STT does not.
  const firstTag = languageTag.safeParse(languages[0]).data;
  const voiceId = config.voice_id || persona.voice_id;
  const isAmbient = config.ambient_intelligence ?? false;
  const stt = (isAmbient && config.ambient_mode_config?.stt_provider) || config.stt_provider;
  const offered = config.game_mode ? ('game' as const) : ('all' as const);
  const toolMode = config.disable_tool ? ('none' as const) : offered;
  const offersEndCall = toolMode === 'all' && persona.end_call === true;
  const { tools, leftOut } = clientTools(
    toolMode === 'all' ? persona.tools : [],
    { all: config.main_agent_tools, game: config.tools, none: [] }[toolMode],
    offersEndCall ? [END_CALL] : [],
  );
  const builtIn = (config.legacy_tools ?? persona.legacy_tools ?? []).flatMap(
    (name) => BUILT_IN_TOOLS.get(name) ?? [],
  );
  return {
    name: ownPrompt ? undefined : persona.name,
    /** Absent where the default prompt is used. */
    prompt: prompt && fillVariables(prompt, variables),
    /** What a widget token has fixed about its user. The model is not shown the page's details of these names. */
    boundNames: widget ? Object.keys({ ...(user_id && { user_id }), ...variables, ...metadata }) : [],
    languages,
    declaredLanguages: declaredLanguages(config, persona),
    phrases: persona.phrases,
    timeZones: { session: config.timezone, persona: persona.timezone },
    hearing: resolveHearing(config, firstTag, widget && !permitted?.any_language ? languages : undefined),
    temperature: config.temperature ?? persona.temperature,
    maxTokens: config.max_completion_tokens ?? persona.max_completion_tokens,
    providers: {
      allowed: persona.allowed_providers,
      llm: llmOptions(config, persona),
      stt: {
        provider: stt || persona.stt_provider || undefined,
        isAmbient,
        diarize: isAmbient,
        engine: config.stt_engine,
        keyterms: config.stt_keyterms,
        prompt: config.stt_prompt,
        model: config.stt_model || undefined,
      },
      voice: {
        id: voiceId,
        provider: ttsProvider(config.tts_provider || config.voice_type ? config : persona, voiceId),
        language: config.tts_lang ?? persona.tts_lang ?? firstTag,
        style: config.tts_style_prompt ?? persona.tts_style_prompt,
        expressive: config.is_expressive_persona ?? persona.is_expressive_persona ?? false,
      },
    },
    toolMode,
    offersEndCall,
    tools,
    leftOutTools: leftOut,
    builtInTools: toolMode === 'all' ? [...new Set(builtIn)] : [],
  };
}

function llmOptions(config: SessionConfig, persona: Partial<Persona>): ProviderOptions['llm'] {
  if (config.use_openai_realtime) return { provider: 'openai_realtime' };
  if (config.use_groq) return { provider: 'groq', model: config.groq_model || undefined };
  const provider = config.llm_provider || persona.llm_provider;
  return provider ? { provider } : undefined;
}

/** A client may leave `tts_provider` at its usual value beside a custom voice, which only Cartesia has. */
function ttsProvider(
  { tts_provider, voice_type }: Pick<SessionConfig, 'tts_provider' | 'voice_type'>,
  voiceId = '',
): string | undefined {
  const isCustom = voice_type === 'custom' && (!tts_provider || isCartesiaVoice(voiceId));
  return isCustom ? 'cartesia' : tts_provider || undefined;
}

function resolveHearing(config: SessionConfig, language?: string, ownLanguages?: string[]): InputConfig {
  const { threshold, minSpeechDuration, minSilenceDuration } = config.vad_config ?? {};
  // A client that names Sarvam and no language is asking for it to be detected.
  const detects = config.stt_provider?.toLowerCase() === 'sarvam';
  return {
    language: config.lang || (detects ? 'unknown' : language),
    ownLanguages: detects && ownLanguages ? ['unknown', ...ownLanguages] : ownLanguages,
    vad: {
      isOn: config.use_vad ?? true,
      threshold: threshold ?? DEFAULT_VAD.threshold,
      minSpeechMs: minSpeechDuration ? minSpeechDuration * 1000 : DEFAULT_VAD.minSpeechMs,
      minSilenceMs: minSilenceDuration ? minSilenceDuration * 1000 : DEFAULT_VAD.minSilenceMs,
    },
    denoise: config.noise_supression ?? false,
    cancelEcho: config.echo_cancellation ?? false,
  };
}

/** A prompt that names one long value many times could otherwise take all of a worker's memory. */
const MAX_FILLED_CHARS = 2 * MAX_PROMPT_CHARS;

export class PromptTooLong extends Error {}

/** Puts each variable in place of its `{{name}}`, in one pass. A name that has no value stays as written. */
function fillVariables(template: string, variables: Variables = {}): string {
  let length = template.length;
  return template.replace(PLACEHOLDER, (placeholder, written: string) => {
    const name = written.trim();
    const value = Object.hasOwn(variables, name) ? variables[name] : undefined;
    const text = value == null ? placeholder : escaped(String(value));
    length += text.length - placeholder.length;
    if (length > MAX_FILLED_CHARS)
      throw new PromptTooLong(`With its variables the prompt is over ${MAX_FILLED_CHARS} characters.`);
    return text;
  });
}
